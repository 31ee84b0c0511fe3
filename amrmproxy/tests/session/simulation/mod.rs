//! Real sessions between a model AM, model RMs and a model Router.
//!
//! Each seed makes up a federation and a job. For a while messages are lost, delayed and repeated, and every party
//! restarts. Throughout, the AM checks each reply against what one RM could have sent. Then all is calm, and the job must
//! come to hold exactly the containers that the RMs hold for it, with no ask unserved while there is room.
//!
//! `PLAIT_SEEDS=100000` runs more seeds, and `PLAIT_SEED=7` runs one and prints its events.

mod checks;
mod faults;
mod master;
mod proxy;
mod trace;
mod world;

use std::panic::catch_unwind;
use std::thread;

use rand::rngs::Xoshiro256PlusPlus;
use world::World;

type Random = Xoshiro256PlusPlus;

const DEFAULT_SEEDS: u64 = 1000;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[test]
fn no_container_is_lost_doubled_or_leaked_and_every_ask_is_served_while_there_is_room() {
    if let Some(seed) = setting("PLAIT_SEED") {
        World::new(seed, true).run();
        return;
    }
    let seeds = setting("PLAIT_SEEDS").unwrap_or(DEFAULT_SEEDS);
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let run = |seed| {
        catch_unwind(|| World::new(seed, false).run())
            .map_err(|_| seed)
            .inspect_err(|seed| println!("seed {seed} fails"))
    };
    let outcomes: Vec<_> = thread::scope(|scope| {
        let share = |first| scope.spawn(move || (first as u64..seeds).step_by(threads).map(run).collect::<Vec<_>>());
        (0..threads).map(share).collect::<Vec<_>>().into_iter().flat_map(|share| share.join().unwrap()).collect()
    });
    let failed: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.err()).collect();
    assert!(failed.is_empty(), "{} seeds fail, such as PLAIT_SEED={}", failed.len(), failed[0]);
    let spanned: u64 = outcomes.into_iter().flatten().sum();
    assert!(spanned > seeds, "only {spanned} containers came from secondaries, so the model is too tame");
}
