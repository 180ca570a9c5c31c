//! Files and commands for an agent that works in one folder.

mod command;

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

pub use command::Output;

use crate::Failure;

/// The largest file that is read.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// A folder whose files a model may name. Needs the feature `folder`.
///
/// A path that leads outside it, by `..` or through a link, is refused with the code `outside`. So is one in `.git`,
/// where a write could have git run any program. This is no sandbox: a program that is [`run`](Self::run) has all the
/// rights of the user, and one that swaps links meanwhile can defeat the check.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), agent_core::Failure> {
/// # let project = tempfile::tempdir()?;
/// let folder = agent_core::folder::Folder::open(&project)?;
/// folder.write("src/main.rs", "fn main() {}").await?;
/// assert_eq!(folder.read("src/../src/main.rs").await?, "fn main() {}");
/// assert_eq!(folder.read("../secret").await.unwrap_err().code, "outside");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Folder(Arc<Path>);

impl Folder {
    /// The folder at `path`, which must exist.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Failure> {
        let named = |error| Failure::new("io", format!("{}: {error}", path.as_ref().display()));
        let root = fs::canonicalize(&path).map_err(named)?;
        match root.is_dir() {
            true => Ok(Self(root.into())),
            false => Err(named(ErrorKind::NotADirectory.into())),
        }
    }

    /// Where it is, with no links in the path.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The text of a UTF-8 file of at most 16 MiB.
    pub async fn read(&self, path: &str) -> Result<String, Failure> {
        self.with_file(path, |file| {
            if fs::metadata(file)?.len() > MAX_FILE_BYTES {
                return Err(io::Error::other("it is over 16 MiB"));
            }
            io::read_to_string(fs::File::open(file)?.take(MAX_FILE_BYTES))
        })
        .await
    }

    /// Creates or replaces a file, with any folders that it needs. If the process dies meanwhile, the file is whole.
    pub async fn write(&self, path: &str, text: impl Into<String>) -> Result<(), Failure> {
        let text = text.into();
        self.with_file(path, move |file| {
            let folder = file.parent().ok_or(ErrorKind::IsADirectory)?;
            fs::create_dir_all(folder)?;
            let create = |path: &Path| fs::File::create_new(path);
            let mut draft = tempfile::Builder::new().make_in(folder, create)?;
            if let Ok(old) = fs::metadata(file) {
                draft.as_file().set_permissions(old.permissions())?;
            }
            draft.write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(file).map(drop)?)
        })
        .await
    }

    async fn with_file<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let (folder, path) = (self.clone(), path.trim().to_owned());
        let done = tokio::task::spawn_blocking(move || {
            let failed = |error| Failure::new("io", format!("{path}: {error}"));
            let Some(file) = folder.resolve(&path).map_err(failed)? else {
                let message = format!("{path} is outside the folder, or in .git");
                return Err(Failure::new("outside", message));
            };
            // Opening a pipe could wait for ever.
            if fs::metadata(&file).is_ok_and(|it| !it.is_file()) {
                return Err(failed(io::Error::other("it is not a plain file")));
            }
            work(&file).map_err(failed)
        });
        done.await.map_err(|error| Failure::new("io", error))?
    }

    /// The real place of `path`, whose end need not exist. `None` if that is out of bounds.
    fn resolve(&self, path: &str) -> io::Result<Option<PathBuf>> {
        let whole = self.0.join(path);
        let mut ancestors = whole.ancestors();
        let existing = ancestors.find(|it| it.symlink_metadata().is_ok());
        let existing = existing.ok_or(ErrorKind::NotFound)?;
        let new = whole.strip_prefix(existing).map_err(io::Error::other)?;
        // A link that leads nowhere fails here.
        let mut real = fs::canonicalize(existing)?;
        real.extend(new);
        let is_plain =
            |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        let is_inside = (real.strip_prefix(&self.0)).is_ok_and(|it| it.components().all(is_plain));
        Ok(is_inside.then_some(real))
    }
}
