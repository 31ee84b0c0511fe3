//! What the checks of `plait doctor` share, whether they run in a Router or in the command.

use std::ops::RangeInclusive;

use crate::control::operator::Finding;

/// The store's guard against doubled jobs allows for this much.
const MAX_SKEW_MS: i64 = 2000;

impl Finding {
    /// The gravest first.
    pub const SEVERITIES: [&str; 3] = ["fault", "warning", "note"];

    pub fn fault(check: &str, subject: impl ToString, problem: impl ToString, cure: impl ToString) -> Self {
        let [subject, problem, cure] = [subject.to_string(), problem.to_string(), cure.to_string()];
        Self { severity: Self::SEVERITIES[0].to_owned(), check: check.to_owned(), subject, problem, cure }
    }

    pub fn warning(check: &str, subject: impl ToString, problem: impl ToString, cure: impl ToString) -> Self {
        Self { severity: Self::SEVERITIES[1].to_owned(), ..Self::fault(check, subject, problem, cure) }
    }

    pub fn note(check: &str, subject: impl ToString, problem: impl ToString, cure: impl ToString) -> Self {
        Self { severity: Self::SEVERITIES[2].to_owned(), ..Self::fault(check, subject, problem, cure) }
    }

    /// A warning, if the subject's clock is too far from that of `reference`.
    pub fn skew(subject: &str, ahead_ms: i64, reference: &str) -> Option<Self> {
        let way = if ahead_ms > 0 { "ahead of" } else { "behind" };
        let problem = format!("Its clock is at least {} s {way} that of {reference}.", ahead_ms.abs() / 1000);
        let cure = "Run NTP on both machines. Leases, tokens and the guard against doubled jobs go by the clock.";
        (ahead_ms.abs() > MAX_SKEW_MS).then(|| Self::warning("clocks", subject, problem, cure))
    }
}

/// How far a clock is at least ahead, if it showed a time in `theirs` at some moment in `ours`.
pub fn least_skew_ms(theirs: RangeInclusive<i64>, ours: RangeInclusive<i64>) -> i64 {
    (theirs.start() - ours.end()).max(0) + (theirs.end() - ours.start()).min(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_answer_is_not_taken_for_skew() {
        assert_eq!(least_skew_ms(5_000..=5_999, 0..=9_000), 0);
        assert_eq!(least_skew_ms(12_000..=12_999, 0..=9_000), 3_000);
        assert_eq!(least_skew_ms(0..=999, 4_999..=9_000), -4_000);
    }
}
