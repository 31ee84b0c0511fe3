//! What must hold between the AM and the RMs. The AM checks each single reply itself.

use super::master::Master;
use super::world::World;
use crate::model::rm::Rm;

type Verdict = Result<(), String>;

fn complain(complaint: Option<String>) -> Verdict {
    complaint.map_or(Ok(()), Err)
}

impl World {
    pub(super) fn check_releases(&mut self, rm: usize) {
        for id in std::mem::take(&mut self.rms[rm].released) {
            let Some(master) = self.master.as_ref().filter(|it| it.running.get(&id) == Some(&rm)) else { continue };
            // A loss may still be on its way to the AM.
            let excused = master.given_up.contains(&(id, rm)) || (rm > 0 && self.proxies.last().unwrap().has_lost);
            assert!(excused, "{id} was released while the AM was using it");
        }
    }

    /// The AM and the RMs agree on every container and ask, and nothing waits for which there is room.
    pub(super) fn is_settled(&self) -> Verdict {
        let master =
            self.master.as_ref().filter(|it| it.registered && !it.has_more_to_say()).ok_or("the AM is busy")?;
        for (index, rm) in self.rms.iter().enumerate() {
            complain((!rm.up).then(|| format!("{} is down", rm.name)))?;
            let leaked = rm.live.keys().find(|id| master.running.get(id) != Some(&index));
            complain(leaked.map(|id| format!("{id} has leaked in {}", rm.name)))?;
            self.knows_what_is_wanted(master, rm)?;
            if self.router.allows(index, &self.rms) {
                is_of_no_more_use(master, rm)?;
            }
        }
        for (id, rm) in &master.running {
            complain(
                (!self.rms[*rm].live.contains_key(id)).then(|| format!("the AM never hears that {id} has ended")),
            )?;
            complain(master.given_up.contains(&(*id, *rm)).then(|| format!("the release of {id} is lost")))?;
        }
        Ok(())
    }

    fn knows_what_is_wanted(&self, master: &Master, rm: &Rm) -> Verdict {
        let Some(attempt) = &rm.attempt else { return Ok(()) };
        // An earlier attempt's asks are cancelled only once they are granted, and its secondaries are reached late.
        if self.proxies.len() > 1 || attempt.asks.is_empty() {
            return Ok(());
        }
        let totals = attempt.asks.iter().filter_map(|(key, asks)| Some((key, asks.get("*")?.num_containers as usize)));
        let mut surplus =
            totals.filter(|(key, count)| *count > master.waiting.iter().filter(|it| it.key == **key).count());
        complain(
            surplus
                .next()
                .map(|(key, count)| format!("{} is asked for {count} of {key:?}, which is too many", rm.name)),
        )?;
        complain((attempt.blacklist != master.blacklist).then(|| format!("{} has another blacklist", rm.name)))
    }

    pub(super) fn is_finished(&self) -> Verdict {
        complain((!self.master.as_ref().unwrap().unregistered).then(|| "the AM cannot unregister".to_owned()))?;
        let mut joined = self.proxies.last().unwrap().joined.iter().map(|index| &self.rms[*index]);
        let left_over = joined.find(|rm| rm.attempt.is_some() && !rm.live.is_empty());
        complain(left_over.map(|rm| format!("the secondary in {} outlives the job", rm.name)))
    }

    pub(super) fn is_forgotten(&self) -> Verdict {
        let left_over = self.proxies.iter().position(|proxy| proxy.session.is_some() || proxy.record.is_some());
        complain(left_over.map(|node| format!("the session of attempt {} never ends", node + 1)))
    }
}

fn is_of_no_more_use(master: &Master, rm: &Rm) -> Verdict {
    for node in rm.nodes.iter().filter(|node| !master.blacklist.contains(&node.host)) {
        let room = rm.free_on(node).min(rm.largest_slots);
        let unserved = master.waiting.iter().find(|task| task.slots() <= room && task.accepts(&node.host));
        complain(unserved.map(|task| format!("an ask of {:?} waits, with room on {}", task.key, node.host)))?;
    }
    Ok(())
}
