//! A file that the first release wrote. Every later version must take its job up.

use std::time::Duration;

use plait_amrmproxy::session::{Action, Input, Method, Session, Settings, Time};
use plait_proto::yarn::{AllocateRequest, ContainerId};
use prost::Message;

/// Of a job with three containers at its home, `sc1`, and a secondary in `sc2`.
const RECORD: &[u8] = include_bytes!("../../../tests/fixtures/proxy-format-1.session");

#[test]
fn a_session_of_format_1_keeps_its_secondary_and_knows_who_granted_its_containers() {
    let mut session = Session::restore(RECORD, Settings::default(), Time::ZERO).unwrap();
    let container: ContainerId = "container_e1000_1798892640928_0001_01_000003".parse().unwrap();
    assert_eq!((session.attempt(), session.home().as_str()), (container.app_attempt_id, "sc1"));
    let (token, schedulers) = session.route(&"sc2".parse().unwrap()).unwrap();
    assert_eq!((token.password.len(), schedulers.len()), (20, 1));

    let body = AllocateRequest { response_id: 500, release: vec![container], ..Default::default() }.encode_to_vec();
    session.handle(Input::Master { call: 1, method: Method::Allocate, body: body.into() }, Time::ZERO);
    let mut released_at = Vec::new();
    for second in 1..5 {
        while let Some(action) = session.poll() {
            let Action::Call { subcluster, method: Method::Allocate, body } = action else { continue };
            if AllocateRequest::decode(body).unwrap().release == [container] {
                released_at.push(subcluster.to_string());
            } else {
                session.handle(
                    Input::Answered { subcluster, result: Ok(Default::default()) },
                    Duration::from_secs(second),
                );
                break;
            }
        }
        session.handle(Input::Tick, Duration::from_secs(second));
    }
    assert_eq!(released_at, ["sc1"]);
}
