//! A file of format 1. Every later version must take its job up.

use std::path::Path;

use plait_proto::yarn::{AllocateRequest, ContainerId};
use prost::Message;

use crate::session::{Action, Input, Method, Session, Settings, Time};

/// Of a job at home in `sc02`, with secondaries in `sc03` and `sc04`.
const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/proxy-format-1.session");

#[test]
fn a_session_of_format_1_keeps_its_secondaries_and_knows_who_granted_its_containers() {
    let record = super::read(Path::new(FILE)).unwrap();
    let mut session = Session::restore(&record, Settings::default(), Time::ZERO).unwrap();
    let container: ContainerId = "container_e03_1798896900702_0003_01_000050".parse().unwrap();
    assert_eq!((session.attempt(), session.home().as_str()), (container.app_attempt_id, "sc02"));
    let (token, schedulers) = session.route(&"sc04".parse().unwrap()).unwrap();
    assert_eq!((token.password.len(), schedulers.len()), (20, 1));

    let body = AllocateRequest { response_id: 500, release: vec![container], ..Default::default() }.encode_to_vec();
    session.handle(Input::Master { call: 1, method: Method::Allocate, body: body.into() }, Time::ZERO);
    let mut released_at = Vec::new();
    while let Some(action) = session.poll() {
        let Action::Call { subcluster, method: Method::Allocate, body } = action else { continue };
        if AllocateRequest::decode(body).unwrap().release.contains(&container) {
            released_at.push(subcluster.to_string());
        }
        session.handle(Input::Answered { subcluster, result: Ok(Default::default()) }, Time::ZERO);
    }
    assert_eq!(released_at, ["sc03"]);
}
