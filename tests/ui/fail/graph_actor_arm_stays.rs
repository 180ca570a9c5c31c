agent_core::machine!(
    #[derive(Default)]
    struct Upload {
        errors: u32,
    }

    trait UploadActors {
        async fn upload(&self) -> Result<(), String>;
    }

    #[initial]
    fn Uploading() {
        match upload().await {
            Ok(()) => Uploaded,
            Err(_) => ctx.errors += 1,
        }
    }

    #[terminal]
    fn Uploaded();
);

fn main() {
    let _ = Upload::default().start();
}
