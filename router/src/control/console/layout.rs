//! The frame of every page, and the page that tells of a failure.

use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use maud::{DOCTYPE, Markup, html};
use tonic::{Code, Status};

const SECTIONS: [(&str, &str); 5] = [
    ("/", "Overview"),
    ("/subclusters", "Sub-clusters"),
    ("/queues", "Queues"),
    ("/applications", "Applications"),
    ("/policy", "Policy"),
];

pub(super) struct Page {
    /// The path of the section that it belongs to.
    pub section: &'static str,
    pub title: String,
    /// The script draws it again every few seconds.
    pub is_live: bool,
    pub content: Markup,
}

impl Page {
    pub(super) fn live(section: &'static str, title: &str, content: Markup) -> Self {
        Self { section, title: title.to_owned(), is_live: true, content }
    }

    pub(super) fn still(section: &'static str, title: &str, content: Markup) -> Self {
        Self { is_live: false, ..Self::live(section, title, content) }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Plait" }
                    link rel="icon" href="/icon.svg";
                    link rel="stylesheet" href="/console.css";
                    script src="/console.js" defer {}
                }
                body {
                    a.skip href="#main" { "Skip to the content" }
                    (banner(self.section))
                    p #alert .notice.bad role="alert" hidden {}
                    main #main tabindex="-1" data-live[self.is_live] { (self.content) }
                    (sign_in())
                }
            }
        };
        Html(page.into_string()).into_response()
    }
}

fn banner(section: &str) -> Markup {
    html! {
        header {
            a.brand href="/" { img src="/icon.svg" alt="" width="26" height="26"; "Plait" }
            nav aria-label="Sections" {
                @for (path, name) in SECTIONS {
                    a href=(path) aria-current=[(path == section).then_some("page")] { (name) }
                }
            }
            button #account type="button" { "Sign in" }
        }
    }
}

/// The secret's field has no name, so that no form can ever send it in a URL.
fn sign_in() -> Markup {
    html! {
        dialog #sign-in aria-labelledby="sign-in-title" {
            form method="dialog" {
                h2 #sign-in-title { "Sign in as an operator" }
                label { "Your name, for the history" input #name autocomplete="username" maxlength="100"; }
                label { "The operator's secret" input #secret type="password" autocomplete="current-password"; }
                p.quiet {
                    "It is " code { "operator_secret" } " in the Router's settings, or in the " code { "client.toml" }
                    " that " code { "plait up" } " names."
                }
                p #refusal .notice.bad role="alert" hidden {}
                div.actions {
                    button.primary value="secret" { "Sign in" }
                    button value="kerberos" { "Use Kerberos" }
                    button value="cancel" { "Cancel" }
                }
            }
        }
    }
}

/// Why a page cannot be shown, or a change be made.
pub(super) struct Problem(Status);

impl<E: Into<Status>> From<E> for Problem {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let (status, title) = match self.0.code() {
            Code::Unauthenticated => (StatusCode::UNAUTHORIZED, "For operators only"),
            Code::PermissionDenied => (StatusCode::FORBIDDEN, "For operators only"),
            Code::NotFound => (StatusCode::NOT_FOUND, "Not found"),
            Code::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "Not just now"),
            Code::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "Something has failed"),
            _ => (StatusCode::BAD_REQUEST, "That cannot be done"),
        };
        let content = html! {
            h1 { (title) }
            p #problem .notice.bad data-unsigned[status == StatusCode::UNAUTHORIZED] {
                (super::widgets::sentence(self.0.message()))
            }
        };
        (status, Page::still("", title, content)).into_response()
    }
}
