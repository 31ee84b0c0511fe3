//! Rules, and the patterns that select their jobs.

use std::fmt;

use super::Layer;
use crate::Job;
use crate::queue::lineage;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Rule {
    /// All must hold, each by any one of its patterns.
    pub conditions: Vec<(Attribute, Vec<String>)>,
    pub layer: Layer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Attribute {
    User,
    Queue,
    Name,
    Type,
    Tag,
}

impl Attribute {
    pub(super) const WORDS: &[(&str, Self)] =
        &[("user", Self::User), ("queue", Self::Queue), ("name", Self::Name), ("type", Self::Type), ("tag", Self::Tag)];
}

impl Rule {
    pub(super) fn matches(&self, queue: &str, job: &Job) -> bool {
        let holds = |attribute: Attribute, pattern: &str| match attribute {
            Attribute::User => glob(pattern, &job.user, char::eq),
            Attribute::Name => glob(pattern, &job.name, char::eq),
            Attribute::Queue => lineage(queue).any(|queue| glob(pattern, queue, char::eq)),
            // YARN itself ignores the case of these two.
            Attribute::Type => glob(pattern, &job.application_type, char::eq_ignore_ascii_case),
            Attribute::Tag => job.tags.iter().any(|tag| glob(pattern, tag.trim(), char::eq_ignore_ascii_case)),
        };
        self.conditions.iter().all(|(attribute, patterns)| patterns.iter().any(|pattern| holds(*attribute, pattern)))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |attribute: &Attribute| format!("{attribute:?}").to_lowercase();
        let conditions = self.conditions.iter().map(|(attribute, patterns)| (word(attribute), patterns.join(" or ")));
        write!(f, "rule {}", super::diff::table(conditions))
    }
}

/// `*` stands for any run of characters and `?` for one. Only the last `*` is ever retried, so time is at most the
/// product of the two lengths.
fn glob(pattern: &str, text: &str, same: fn(&char, &char) -> bool) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    let mut retry = None;
    loop {
        let rest = text.clone();
        match (pattern.next(), text.next()) {
            (None, None) => return true,
            (Some('*'), _) => {
                text = rest;
                retry = Some((pattern.clone(), text.clone()));
            }
            (Some(wanted), Some(found)) if wanted == '?' || same(&wanted, &found) => {}
            _ => {
                let Some((after_star, swallowed)) = &mut retry else { return false };
                if swallowed.next().is_none() {
                    return false;
                }
                (pattern, text) = (after_star.clone(), swallowed.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_whole_names() {
        for (pattern, text) in [("ml-*", "ml-"), ("*", ""), ("a*b*c", "a-b-b-c"), ("?é", "éé"), ("*ab", "aab")] {
            assert!(glob(pattern, text, char::eq), "{pattern} {text}");
        }
        for (pattern, text) in [("ml-*", "html-x"), ("?", ""), ("a*b", "a-b-c"), ("ml", "ml-1"), ("ML", "ml")] {
            assert!(!glob(pattern, text, char::eq), "{pattern} {text}");
        }
        assert!(!glob(&format!("{}b", "a*".repeat(100)), &"a".repeat(5000), char::eq));
    }
}
