//! A `kube::Client` that cannot change anything.

use std::convert::Infallible;

use http::{Method, Request, Response, StatusCode};
use kube::client::Body;
use serde_json::{Value, json};

use super::call::Call;
use super::client::{Api, ApiError, learn_from};
use crate::object::items_at;

/// A GET to one of these runs a command, or reaches into a pod or a node.
const TUNNELS: [&str; 4] = ["exec", "attach", "portforward", "proxy"];

/// Without an `api`, as in a replay, each request fails.
pub fn read_only_client(api: Option<Api>) -> kube::Client {
    let service = tower::service_fn(move |request| {
        let api = api.clone();
        async move { Ok::<_, Infallible>(forward(api, request).await.unwrap_or_else(failure)) }
    });
    kube::Client::new(service, "default")
}

fn refusal(code: u16, message: &str) -> ApiError {
    ApiError::Status { code, message: message.to_owned(), names_an_object: false }
}

fn failure(error: ApiError) -> Response<Body> {
    let status = error.code().and_then(|code| StatusCode::from_u16(code).ok()).unwrap_or(StatusCode::BAD_GATEWAY);
    let reason = status.canonical_reason().unwrap_or_default().replace(' ', "");
    let body = json!({"kind": "Status", "status": "Failure", "code": status.as_u16(), "reason": reason, "message": error.to_string()});
    let mut response = Response::new(Body::from(body.to_string().into_bytes()));
    *response.status_mut() = status;
    response
}

/// Whether `path` is of a subresource such as `pods/NAME/exec`.
fn is_a_tunnel(path: &str) -> bool {
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    segments.windows(3).any(|three| ["pods", "nodes", "services"].contains(&three[0]) && TUNNELS.contains(&three[2]))
}

async fn forward(api: Option<Api>, request: Request<Body>) -> Result<Response<Body>, ApiError> {
    let api = api.ok_or_else(|| refusal(503, "the record lacks what the case read through its own client"))?;
    let uri = request.uri();
    if request.method() != Method::GET || is_a_tunnel(uri.path()) {
        return Err(refusal(405, "this client only reads; make a change with a step, which journals its undo"));
    }
    let call = Call::get(uri.to_string());
    if !uri.path().split('/').any(|segment| segment == "secrets") {
        // Connections live on the run's runtime.
        let opening = api.runtime().clone().spawn(async move { api.open(call).await });
        return Ok(Response::new(opening.await.map_err(|error| ApiError::Unreachable(error.to_string()))??));
    }
    if uri.query().is_some_and(|query| query.contains("watch=")) {
        return Err(refusal(
            405,
            "this client does not watch Secrets, whose values could not be hidden; expect them in a step",
        ));
    }
    let reply: Value = api.once(call).await?;
    for item in items_at(&reply, "/items") {
        let mut secret = item.clone();
        secret["kind"] = "Secret".into();
        learn_from(&secret);
    }
    Ok(Response::new(Body::from(reply.to_string().into_bytes())))
}
