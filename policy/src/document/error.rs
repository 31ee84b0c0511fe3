//! Faults in a policy's text.

/// What is wrong with a policy, and where.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct PolicyError {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}

/// A fault at a byte offset. Lines are counted only for the one that is reported.
pub(super) struct Fault {
    pub offset: usize,
    pub message: String,
}

impl Fault {
    pub(super) fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into() }
    }

    /// A word that is none of `known`.
    pub(super) fn unknown(offset: usize, what: &str, word: &str, known: &[&str]) -> Self {
        let word: String = word.chars().take(64).collect();
        let advice = match nearest(&word, known.iter().copied()) {
            Some(nearest) => format!("did you mean {nearest:?}?"),
            None if known.is_empty() => "there are none yet".to_owned(),
            None => format!("use one of: {}", known.join(", ")),
        };
        Self::new(offset, format!("unknown {what} {word:?}; {advice}"))
    }

    pub(super) fn located_in(self, text: &str) -> PolicyError {
        let line = 1 + text.bytes().take(self.offset).filter(|byte| *byte == b'\n').count();
        PolicyError { line, message: self.message }
    }
}

/// The known word that `word` is a slip for, if one is close enough.
pub(super) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = format!("{word:.64}").to_lowercase();
    let likeness = |known: &'a str| (strsim::normalized_damerau_levenshtein(&word, &known.to_lowercase()), known);
    let (likeness, nearest) = known.into_iter().map(likeness).min_by(|a, b| b.0.total_cmp(&a.0))?;
    (likeness >= 0.5).then_some(nearest)
}
