//! The configuration file: one TOML key for each setting. One file can serve every role.

use std::{collections::BTreeMap, path::Path};

use anyhow::{anyhow, bail, ensure};
use clap::{Arg, ArgAction, Command};
use toml::{Spanned, Value};

const MAX_BYTES: usize = 1 << 20;

/// Makes the file's values the defaults of the matching flags, in every subcommand.
pub(super) fn apply(command: Command, path: &Path) -> anyhow::Result<Command> {
    let values = load(&command, path)?;
    Ok(with_defaults(command, &values))
}

pub(super) fn load(command: &Command, path: &Path) -> anyhow::Result<Values> {
    read(&crate::input::read(path, MAX_BYTES)?, &settings_of(command))
}

pub(super) type Values = BTreeMap<String, Vec<String>>;

fn read(text: &str, settings: &BTreeMap<String, Arg>) -> anyhow::Result<Values> {
    let line = |offset: usize| text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
    // The parser's own message quotes the line, which may hold a secret.
    let table: BTreeMap<Spanned<String>, Value> = toml::from_str(text)
        .map_err(|error| anyhow!("line {}: {}", line(error.span().unwrap_or_default().start), error.message()))?;
    let mut values = Values::new();
    for (key, value) in table {
        let (line, key) = (line(key.span().start), key.get_ref().trim().to_ascii_lowercase().replace('-', "_"));
        let Some(setting) = settings.get(&key) else {
            let nearest = settings.keys().min_by_key(|known| strsim::damerau_levenshtein(known, &key));
            bail!("line {line}: {key:?} is not a setting; the nearest is {:?}", nearest.map_or("", String::as_str));
        };
        let words = words(value).and_then(|words| check(setting, words));
        let words = words.map_err(|problem| anyhow!("line {line}: {key}: {problem}"))?;
        ensure!(values.insert(key.clone(), words).is_none(), "line {line}: {key} is set twice");
    }
    Ok(values)
}

fn words(value: Value) -> Result<Vec<String>, String> {
    let word = |value| match value {
        Value::String(text) => Ok(text.trim().to_owned()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Boolean(flag) => Ok(flag.to_string()),
        other => Err(format!("expected text, a whole number, true or false, but found a {}", other.type_str())),
    };
    match value {
        Value::Array(items) => items.into_iter().map(word).collect(),
        single => Ok(vec![word(single)?]),
    }
}

/// Runs the flag's own parser, so that a bad value is reported with its line.
fn check(setting: &Arg, words: Vec<String>) -> Result<Vec<String>, String> {
    if words.len() != 1 && !matches!(setting.get_action(), ArgAction::Append) {
        return Err("takes one value, not a list".to_owned());
    }
    let lone = Arg::new("value").value_parser(setting.get_value_parser().clone()).num_args(0..).last(true);
    let arguments = ["plait", "--"].into_iter().chain(words.iter().map(String::as_str));
    match Command::new("plait").arg(lone).try_get_matches_from(arguments) {
        Ok(_) => Ok(words),
        Err(error) => Err(std::error::Error::source(&error).map_or(error.kind().to_string(), ToString::to_string)),
    }
}

fn is_setting(arg: &Arg) -> bool {
    arg.get_env().is_some() && arg.get_id() != "config"
}

fn settings_of(command: &Command) -> BTreeMap<String, Arg> {
    let own = command.get_arguments().filter(|arg| is_setting(arg)).map(|arg| (arg.get_id().to_string(), arg.clone()));
    own.chain(command.get_subcommands().flat_map(settings_of)).collect()
}

fn with_defaults(command: Command, values: &Values) -> Command {
    command.mut_subcommands(|subcommand| with_defaults(subcommand, values)).mut_args(|arg| {
        match values.get(arg.get_id().as_str()).filter(|words| is_setting(&arg) && !words.is_empty()) {
            Some(words) => arg.default_values(words).required(false).hide_default_value(true),
            None => arg,
        }
    })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn read_text(text: &str) -> Result<Values, String> {
        read(text, &settings_of(&crate::Cli::command())).map_err(|error| error.to_string())
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = read_text("router = [\"a\", \"b\"]\nclient_port = 1\n").unwrap();
        assert_eq!(clean["router"], ["a", "b"]);
        assert_eq!(
            read_text("\u{feff}\r\n  Router = [\" a\", \"b \"] \r\n\r\nclient-port = \"1\"\r\n").unwrap(),
            clean
        );
    }

    #[test]
    fn each_mistake_names_its_line_and_cause() {
        for (text, message) in [
            ("\nrouters = \"a\"", r#"line 2: "routers" is not a setting; the nearest is "router""#),
            ("client_port = 70000", "line 1: client_port: 70000 is not in 0..=65535"),
            ("client_port = [1, 2]", "line 1: client_port: takes one value, not a list"),
        ] {
            assert_eq!(read_text(text).unwrap_err(), message);
        }
    }

    #[test]
    fn a_mistake_never_shows_a_secret() {
        for text in ["operator_secret = \"marker", "operator_secret = marker", "operator_secret = [[\"marker\"]]"] {
            let error = read_text(text).unwrap_err();
            assert!(error.starts_with("line 1") && !error.contains("marker"), "{error}");
        }
    }
}
