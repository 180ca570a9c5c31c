//! What the tools and actors do.

use agent_core::folder::{Folder, Output};
use agent_core::model::SharedModel;
use agent_core::tool::ToolSet;
use agent_core::{Failure, Invocation, ToolLoop, tool};

use super::machine::CoderActors;

pub struct Project {
    pub folder: Folder,
    /// The shell command that runs the tests.
    pub tests: String,
    pub model: SharedModel,
}

/// Lists the files that git does not ignore.
#[tool(parallel)]
async fn list_files(#[state] folder: Folder) -> Result<String, Failure> {
    git(
        &folder,
        &["ls-files", "--cached", "--others", "--exclude-standard"],
    )
    .await
}

/// Reads a text file.
#[tool(parallel, label = "Read {path}")]
async fn read_file(#[state] folder: Folder, path: String) -> Result<String, Failure> {
    folder.read(&path).await
}

/// Finds the lines that match a regular expression. The exit code is 1 if none does.
#[tool(parallel, label = "Grep {pattern}")]
async fn grep(#[state] folder: Folder, pattern: String) -> Result<Output, Failure> {
    (folder.run("git", &["grep", "--untracked", "-nIE", "-e", &pattern])).await
}

pub async fn git(folder: &Folder, arguments: &[&str]) -> Result<String, Failure> {
    folder.run("git", arguments).await?.success()
}

impl CoderActors for Project {
    fn reading(&self) -> ToolSet {
        [list_files, read_file, grep]
            .map(|tool| tool(self.folder.clone()))
            .into()
    }

    async fn search(&self, question: String, call: &Invocation) -> Result<String, Failure> {
        let colleague = ToolLoop::new()
            .system("Answer briefly, with paths and line numbers.")
            .tools(self.reading());
        let searched = colleague.run(&self.model, question, call).await?;
        Ok(searched.completed()?.text)
    }

    async fn write_file(&self, path: String, text: String) -> Result<(), Failure> {
        self.folder.write(&path, text).await
    }

    async fn edit_file(&self, path: String, old: String, new: String) -> Result<(), Failure> {
        let text = self.folder.read(&path).await?;
        match text.matches(&old).count() {
            1 => self.folder.write(&path, text.replace(&old, &new)).await,
            count => Err(format!("`old` is in {path} {count} times").into()),
        }
    }

    async fn shell(
        &self,
        _: std::collections::BTreeSet<String>,
        command: String,
    ) -> Result<Output, Failure> {
        self.folder.run("sh", &["-c", &command]).await
    }

    async fn run_tests(&self) -> Result<String, Failure> {
        self.folder.run("sh", &["-c", &self.tests]).await?.success()
    }

    async fn stage(&self) -> Result<String, Failure> {
        git(&self.folder, &["add", "--all", "."]).await?;
        git(&self.folder, &["diff", "--cached", "--stat", "--patch"]).await
    }

    async fn commit(&self, message: String) -> Result<String, Failure> {
        git(&self.folder, &["commit", "--message", &message]).await
    }
}
