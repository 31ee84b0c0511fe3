//! A sub-cluster that stops for good, and the restart of its jobs.

use std::time::Duration;

use plait_policy::OnLost;

use super::{STEP_MS, World, millis};
use crate::Rules;
use crate::sites::site_of;

impl World<'_> {
    pub(super) fn play_loss(&mut self) {
        let Some(loss) = &self.scenario.loss else { return };
        let Some(lost) = self.sites.iter().position(|site| site.id == loss.subcluster) else { return };
        let is_now = |time: Duration| (self.now - STEP_MS..self.now).contains(&millis(time));
        let (stops, is_given_up) = (is_now(loss.at), is_now(loss.at + loss.lost_after));
        if !stops && !is_given_up {
            return;
        }
        let is_stranded = |job: &usize| self.placements[*job].as_ref().is_some_and(|home| home.site == lost);
        let unfinished = (0..self.placements.len()).filter(|job| self.run.jobs[*job].finished_ms.is_none());
        let stranded: Vec<_> = unfinished.filter(is_stranded).collect();
        if stops {
            self.sites[lost].is_lost = true;
            self.starting.retain(|(_, container, _)| site_of(*container) != lost);
            stranded.iter().for_each(|job| self.end_job(*job));
            self.show_views();
        }
        if let (true, Rules::Plait(policy)) = (is_given_up, self.rules) {
            let jobs = &self.workload.jobs;
            for job in
                stranded.into_iter().filter(|job| policy.settings(&jobs[*job].description).on_lost == OnLost::Resubmit)
            {
                let knows = |site: &usize| self.sites[*site].rm.report(self.now, "", self.ids[job]).is_ok();
                let spent: Vec<_> = (0..self.sites.len()).filter(knows).collect();
                self.placements[job] = self.submit(job, &spent);
            }
        }
    }
}
