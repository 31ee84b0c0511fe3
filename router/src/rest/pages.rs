//! An RM's own pages about a whole cluster. They cannot be merged, so the caller picks a sub-cluster.

use http::StatusCode;
use quick_xml::escape::escape;

use super::call::Call;
use super::query::SUBCLUSTER;
use super::reply::{self, Outcome};
use super::routes::API;

impl Call<'_> {
    pub(super) async fn cluster_page(&self) -> Outcome {
        let (federation, uri) = (self.router.federation(), self.request.uri());
        let page = format!("/{}", uri.path().trim_start_matches('/'));
        let page = if page == "/" { "/cluster" } else { &page };
        let query = uri.query().map_or_else(String::new, |query| format!("{query}&"));
        let choices = federation.upstreams.iter().map(|upstream| {
            let (id, note) = (upstream.id.as_str(), if upstream.is_down() { " does not answer" } else { "" });
            format!(
                r#"<li><a href="{}">{}</a>{note}</li>"#,
                escape(format!("{page}?{query}{SUBCLUSTER}={id}")),
                escape(id)
            )
        });
        let html = format!(
            "<!DOCTYPE html><html lang=\"en\"><title>Plait</title><h1>Plait</h1>\
             <p>Each sub-cluster's ResourceManager has its own version of this page.</p><ul>{}</ul>\
             <p>The REST API under <a href=\"{API}\">{API}</a> covers them all.</p></html>\n",
            choices.collect::<String>()
        );
        Ok(reply::own(StatusCode::OK, "text/html; charset=utf-8", html))
    }
}
