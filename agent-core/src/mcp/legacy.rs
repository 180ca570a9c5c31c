//! Makes our server look like one from before protocol 2026-07-28.
//!
//! A client that knows both generations falls back to `initialize` only if its probe is an unknown method. rmcp would
//! answer with an error of the new protocol, on which such a client gives up.

use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorCode, ErrorData, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;

pub(super) struct WithoutDiscovery<T>(pub T);

impl<T: Transport<RoleServer>> Transport<RoleServer> for WithoutDiscovery<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            match self.0.receive().await? {
                ClientJsonRpcMessage::Request(probe)
                    if matches!(probe.request, ClientRequest::DiscoverRequest(_)) =>
                {
                    let advice =
                        "this server speaks protocol 2025-11-25 and earlier; send `initialize`";
                    let error = ErrorData::new(ErrorCode::METHOD_NOT_FOUND, advice, None);
                    let answer = ServerJsonRpcMessage::error(error, Some(probe.id));
                    self.0.send(answer).await.ok()?;
                }
                message => return Some(message),
            }
        }
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.0.close()
    }
}
