use agent_core::folder::Folder;

use crate::Repository;

#[tokio::test]
async fn no_path_leads_out_of_the_folder_or_into_git() {
    let repository = Repository::new();
    repository.sh("ln -s .. up; ln -s ../secret file; ln -s ../new nowhere; ln -s .git meta; ln -s loop loop; mkdir sub ../project2");
    let before = repository.sh("find .. | sort; cat ../secret .git/config");
    let folder = Folder::open(&repository.path).unwrap();
    let absolute = repository.path.join("../secret");
    for (path, code) in [
        ("../secret", "outside"),
        ("../new", "outside"),
        ("../project2/new", "outside"),
        ("sub/../../secret", "outside"),
        ("missing/../../secret", "outside"),
        (absolute.to_str().unwrap(), "outside"),
        ("up/secret", "outside"),
        ("up/new/deeper", "outside"),
        ("file", "outside"),
        (".git/config", "outside"),
        (" ./.GIT/hooks/pre-commit\n", "outside"),
        ("sub/.git/config", "outside"),
        ("meta/config", "outside"),
        ("nowhere", "io"),
        ("nowhere/deeper", "io"),
        ("loop", "io"),
        ("", "io"),
        ("a\0b", "io"),
    ] {
        assert_eq!(folder.read(path).await.unwrap_err().code, code, "{path}");
        assert_eq!(
            folder.write(path, "x").await.unwrap_err().code,
            code,
            "{path}"
        );
    }
    assert_eq!(
        repository.sh("find .. | sort; cat ../secret .git/config"),
        before
    );
}

#[tokio::test]
async fn paths_that_stay_inside_work_and_a_write_keeps_the_mode_and_spares_a_hard_link() {
    let repository = Repository::new();
    repository
        .sh("ln -s greeting alias; ln -s project ../link; chmod 750 greeting; ln ../secret hard");
    let folder = Folder::open(repository.path.join("../link/")).unwrap();
    let absolute = repository.path.join("greeting");
    for path in [
        "alias",
        "../project/greeting",
        absolute.to_str().unwrap(),
        "./greeting ",
    ] {
        folder.write(path, path).await.unwrap();
        assert_eq!(folder.read("greeting").await.unwrap(), path);
    }
    assert!(repository.sh("ls -l greeting").starts_with("-rwxr-x---"));
    folder.write("hard", "x").await.unwrap();
    assert_eq!(repository.read("../secret"), "hunter2");
}

#[tokio::test]
async fn what_is_not_a_small_text_file_is_refused_by_name() {
    let repository = Repository::new();
    repository.sh(
        "mkfifo pipe; printf '\\377' > binary; dd if=/dev/zero of=huge bs=1 count=1 seek=20000000",
    );
    let folder = Folder::open(&repository.path).unwrap();
    for (path, why) in [
        ("pipe", "plain file"),
        ("binary", "UTF-8"),
        ("huge", "16 MiB"),
        ("gone", "No such"),
    ] {
        let message = folder.read(path).await.unwrap_err().message;
        assert!(
            message.starts_with(path) && message.contains(why),
            "{message}"
        );
    }
    assert!(Folder::open(repository.path.join("binary")).is_err());
}

#[tokio::test]
async fn long_output_keeps_its_ends_and_nothing_outlives_a_command() {
    let repository = Repository::new();
    let folder = Folder::open(&repository.path).unwrap();
    let script =
        "sleep 600 & echo $! > pid; cat; echo first; yes | head -c 30000000; echo last; exit 3";
    let output = folder.run("sh", &["-c", script]).await.unwrap();
    assert!(output.text.starts_with("first\n") && output.text.ends_with("last\n"));
    assert!(output.code == Some(3) && output.text.len() < 1_100_000);
    repository.wait_for_the_end_of("pid").await;
    let failure = folder.run("no-such-program", &[]).await.unwrap_err();
    assert!(failure.message.starts_with("no-such-program"));
}
