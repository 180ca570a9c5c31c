//! Keeps a real model's turns in a file, and plays them back offline.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::instructions::merge_leading;
use crate::model::{
    Delta, ErrorKind, Message, Model, ModelError, Origin, Prices, Request, SharedModel, Turn,
};
use crate::schema::ToolDefinition;

const FORMAT: u32 = 1;
/// How long a replay waits for a turn to be dropped, as it was when it was recorded.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct File {
    format: u32,
    model: String,
    provider: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    prices: Option<Prices>,
    turns: Vec<Entry>,
}

/// One turn, as it differs from the one before, so that a file grows as its conversation does.
#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    /// How many of the previous request's messages this one starts with.
    kept: usize,
    messages: Vec<Message>,
    /// The tools and the rest of the request, if they changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    settings: Option<Arc<Value>>,
    /// `None` if the caller stopped waiting.
    reply: Option<Result<Turn, ModelError>>,
    /// Who answered, if that was one model of several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    origin: Option<Origin>,
}

/// A whole request.
#[derive(Clone, Default, PartialEq)]
struct Asked {
    messages: Vec<Message>,
    settings: Arc<Value>,
}

impl Asked {
    fn of(request: &Request<'_>) -> Self {
        let mut settings = json!(Request {
            messages: &[],
            ..*request
        });
        settings
            .as_object_mut()
            .map(|it| it.shift_remove("messages"));
        Asked {
            messages: request.messages.to_vec(),
            settings: Arc::new(settings),
        }
    }

    /// As a server gets it. Release 0.1.0 recorded the same request with several leading system messages.
    fn normalised(mut self) -> Self {
        merge_leading(&mut self.messages);
        self
    }

    fn shared_messages(&self, other: &Asked) -> usize {
        let pairs = self.messages.iter().zip(&other.messages);
        pairs.take_while(|(one, other)| one == other).count()
    }

    fn to_json(&self) -> Value {
        let mut json = json!({ "messages": self.messages });
        let settings = self.settings.as_object().into_iter().flatten();
        settings.for_each(|(name, value)| json[name] = value.clone());
        json
    }
}

/// Recorded settings, with each schema in the form in which it is sent now.
fn with_current_schemas(settings: &Value) -> Arc<Value> {
    let mut settings = settings.clone();
    if let Ok(Some(tools)) = Option::<Vec<ToolDefinition>>::deserialize(&settings["tools"]) {
        settings["tools"] = json!(tools);
    }
    if let Ok(output) = ToolDefinition::deserialize(&settings["output"]) {
        settings["output"] = json!(output);
    }
    Arc::new(settings)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Why a recording could not be saved or read, or did not match what was asked of it.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum RecordingError {
    /// The file could not be written.
    #[error("cannot save the recording {}: {source}", path.display())]
    Save {
        /// The file.
        path: PathBuf,
        /// Why not.
        source: io::Error,
    },
    /// The file is missing, or is not a recording that this release can read.
    #[error("cannot read the recording {}: {why}; make it with `Recorder::save`", path.display())]
    Open {
        /// The file.
        path: PathBuf,
        /// Why not.
        why: String,
    },
    /// A request is not in the recording. The text says where it differs from the nearest.
    #[error("{0}")]
    Changed(String),
    /// This many of the recorded requests were never made.
    #[error("{0} of the recorded requests were never made; if that is intended, record again")]
    Unused(usize),
}

// `unwrap` and `?` in a test print this.
impl fmt::Debug for RecordingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A model that passes each request on to another, and keeps it with its reply or error.
/// Clones share one recording. It holds prompts and replies, and no key or header.
///
/// ```
/// use agent_core::model::{Message, Model, Request, Scripted, Turn};
/// use agent_core::testing::{Recorder, Playback};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let real_model = Scripted::new([Turn::text("Paris")]);
/// # let file = std::env::temp_dir().join(format!("capital-{}.json", std::process::id()));
/// let question = [Message::user("What is the capital of France?")];
/// let model = Recorder::new(real_model);
/// model.turn(Request::new(&question)).await?;
/// model.save(&file)?;
///
/// let model = Playback::open(&file)?;
/// assert_eq!(model.turn(Request::new(&question)).await?.message.text(), "Paris");
/// model.finish()?;
/// # Ok(std::fs::remove_file(file)?)
/// # }
/// ```
#[derive(Clone)]
pub struct Recorder {
    model: SharedModel,
    /// The turns so far, and the last request.
    tape: Arc<Mutex<(Vec<Entry>, Asked)>>,
}

impl Recorder {
    /// Records `model`.
    pub fn new(model: impl Model + 'static) -> Self {
        Recorder {
            model: model.shared(),
            tape: Arc::default(),
        }
    }

    /// Writes the turns so far as JSON, and makes the folder if need be. An older file is replaced
    /// whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), RecordingError> {
        let file = File {
            format: FORMAT,
            model: self.name().to_owned(),
            provider: self.provider().to_owned(),
            prices: self.prices(),
            turns: lock(&self.tape).0.clone(),
        };
        let path = path.as_ref();
        let draft = path.with_added_extension(format!("{}.tmp", fastrand::u32(..)));
        let write = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(&draft, serde_json::to_string_pretty(&file)? + "\n")?;
            fs::rename(&draft, path)
        };
        write().map_err(|source| {
            // The first failure is the one to report.
            let _ = fs::remove_file(&draft);
            let path = path.to_owned();
            RecordingError::Save { path, source }
        })
    }
}

impl Model for Recorder {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        let asked = Asked::of(&request);
        let index = {
            let (turns, last) = &mut *lock(&self.tape);
            let kept = asked.shared_messages(last);
            turns.push(Entry {
                kept,
                messages: asked.messages[kept..].to_vec(),
                settings: (asked.settings != last.settings).then(|| asked.settings.clone()),
                reply: None,
                origin: None,
            });
            *last = asked;
            turns.len() - 1
        };
        let reply = self.model.turn(request).await;
        let origin = reply.as_ref().map_or_else(ModelError::origin, Turn::origin);
        let origin = origin.filter(|origin| origin.model.is_some()).cloned();
        let entry = &mut lock(&self.tape).0[index];
        entry.reply = Some(reply.clone());
        entry.origin = origin.map(|origin| Origin {
            server: None,
            ..origin
        });
        reply
    }

    fn name(&self) -> &str {
        self.model.name()
    }

    fn provider(&self) -> &str {
        self.model.provider()
    }

    fn prices(&self) -> Option<Prices> {
        self.model.prices()
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recorder({})", self.name())
    }
}

/// A model that answers from the file of a [`Recorder`], each recorded request once, in any order.
///
/// Any other request fails with an error that says what changed, as do all after it. A machine's
/// retry arm may swallow that, so end a test with [`finish`](Self::finish). Clones share one place
/// in the recording.
#[derive(Clone)]
pub struct Playback {
    file: Arc<File>,
    progress: Arc<Mutex<Progress>>,
}

struct Progress {
    /// The requests still to come, each with its place in the file.
    waiting: Vec<(usize, Asked)>,
    mismatch: Option<String>,
}

impl Playback {
    /// Reads a recording.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, RecordingError> {
        let unreadable = |why: &dyn fmt::Display| RecordingError::Open {
            path: path.as_ref().to_owned(),
            why: why.to_string(),
        };
        let text = fs::read_to_string(&path).map_err(|why| unreadable(&why))?;
        let json: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|why| unreadable(&why))?;
        if json["format"] != FORMAT {
            return Err(unreadable(&format!(
                "its format is {}, not {FORMAT}",
                json["format"]
            )));
        }
        let file: File = serde_path_to_error::deserialize(json).map_err(|why| unreadable(&why))?;
        let (mut waiting, mut asked) = (Vec::new(), Asked::default());
        for (index, entry) in file.turns.iter().enumerate() {
            if entry.kept > asked.messages.len() {
                return Err(unreadable(&format!(
                    "turn {} keeps messages that are not there",
                    index + 1
                )));
            }
            asked.messages.truncate(entry.kept);
            asked.messages.extend_from_slice(&entry.messages);
            asked.settings = entry
                .settings
                .as_deref()
                .map_or(asked.settings, with_current_schemas);
            waiting.push((index, asked.clone().normalised()));
        }
        Ok(Playback {
            file: Arc::new(file),
            progress: Arc::new(Mutex::new(Progress {
                waiting,
                mismatch: None,
            })),
        })
    }

    /// Checks that every request so far was in the recording, and that none of it is left.
    pub fn finish(&self) -> Result<(), RecordingError> {
        let progress = lock(&self.progress);
        match (&progress.mismatch, progress.waiting.len()) {
            (Some(mismatch), _) => Err(RecordingError::Changed(mismatch.clone())),
            (None, 0) => Ok(()),
            (None, left) => Err(RecordingError::Unused(left)),
        }
    }

    /// The place of this request in the file, or what is wrong with it.
    fn claim(&self, asked: &Asked) -> Result<usize, String> {
        let Progress { waiting, mismatch } = &mut *lock(&self.progress);
        if mismatch.is_none()
            && let Some(at) = waiting.iter().position(|it| it.1 == *asked)
        {
            return Ok(waiting.remove(at).0);
        }
        let describe = || {
            let number = self.file.turns.len() - waiting.len() + 1;
            let nearest = waiting
                .iter()
                .rev()
                .max_by_key(|it| it.1.shared_messages(asked));
            let how = match nearest {
                Some((_, nearest)) => difference("request", &nearest.to_json(), &asked.to_json()),
                None => format!("it has only {}", number - 1),
            };
            format!(
                "request {number} is not in the recording: {how}; if that is intended, record again"
            )
        };
        Err(mismatch.get_or_insert_with(describe).clone())
    }
}

/// Names the first place at which two values differ, and quotes both from just before it.
fn difference(place: &str, recorded: &Value, now: &Value) -> String {
    match (recorded, now) {
        (Value::Object(old), Value::Object(new)) => {
            if let Some(key) = old
                .keys()
                .chain(new.keys())
                .find(|&key| recorded[key] != now[key])
            {
                return difference(&format!("{place}.{key}"), &recorded[key], &now[key]);
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            if let Some(at) = (0..old.len().max(new.len())).find(|&at| recorded[at] != now[at]) {
                return difference(&format!("{place}[{at}]"), &recorded[at], &now[at]);
            }
        }
        _ => {}
    }
    let text = |value: &Value| {
        if value.is_null() {
            "absent".to_owned()
        } else {
            value.to_string()
        }
    };
    let (recorded, now) = (text(recorded), text(now));
    let same = recorded
        .chars()
        .zip(now.chars())
        .take_while(|(old, new)| old == new);
    let skipped = same.count().saturating_sub(40);
    let [recorded, now] = [recorded, now].map(|text| {
        let mut rest = text.chars().skip(skipped);
        let shown: String = rest.by_ref().take(160).collect();
        let dots = |cut: bool| if cut { "…" } else { "" };
        format!(
            "{}{shown}{}",
            dots(skipped > 0),
            dots(rest.next().is_some())
        )
    });
    format!("{place} was {recorded} and is now {now}")
}

impl Model for Playback {
    async fn turn(&self, request: Request<'_>) -> Result<Turn, ModelError> {
        let refuse = |why| ModelError::new(ErrorKind::BadRequest, why);
        let index = self
            .claim(&Asked::of(&request).normalised())
            .map_err(refuse)?;
        let Some(reply) = self.file.turns[index].reply.clone() else {
            tokio::time::sleep(PATIENCE).await;
            let why = format!(
                "request {} was cancelled in the recording, and not now",
                index + 1
            );
            return Err(refuse(
                lock(&self.progress).mismatch.get_or_insert(why).clone(),
            ));
        };
        let origin = self.file.turns[index].origin.clone().unwrap_or_default();
        let turn = match reply {
            Ok(turn) => turn.with_origin(origin),
            Err(error) => return Err(error.with_origin(origin)),
        };
        request.emit(Delta::Text(turn.message.text())).await;
        Ok(turn)
    }

    fn name(&self) -> &str {
        &self.file.model
    }

    fn provider(&self) -> &str {
        &self.file.provider
    }

    fn prices(&self) -> Option<Prices> {
        self.file.prices
    }
}

impl fmt::Debug for Playback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Playback({})", self.name())
    }
}
