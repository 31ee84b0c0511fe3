//! Command lines that reach a container's process as they were given.
//!
//! A NodeManager first replaces markers such as `<LOG_DIR>` and `{{` in a command, then puts it between double quotes
//! in a script, which hands it to a second shell. Text must come through all three steps.

/// The command that runs `arguments`, with its output in the container's `stdout` and `stderr` logs.
pub(crate) fn container_command<'a>(arguments: impl IntoIterator<Item = &'a str>) -> String {
    let words: Vec<String> = arguments.into_iter().map(quote).collect();
    format!(r#"exec {} 1>\"<LOG_DIR>/stdout\" 2>\"<LOG_DIR>/stderr\""#, words.join(" "))
}

fn quote(argument: &str) -> String {
    let mut word = String::from("'");
    for character in argument.chars() {
        match character {
            '\'' => word.push_str(r"'\\''"),
            '\\' | '"' | '$' | '`' => word.extend(['\\', character]),
            // An empty pair of quotes breaks up any marker that starts here.
            '<' | '{' | '}' => word.extend([character, '\'', '\'']),
            _ => word.push(character),
        }
    }
    word.push('\'');
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_arguments_come_through_a_node_managers_script_unchanged() {
        let arguments =
            ["", "a b", "it's", "\"$HOME\"", "`id`", "$(id)", "a\\", "\\\nb", "{{USER}}", "<LOG_DIR>", "<CPS>", "*;é!"];
        let logs = tempfile::tempdir().unwrap();
        let command = container_command(["printf", "%s\\0"].into_iter().chain(arguments))
            .replace("<LOG_DIR>", logs.path().to_str().unwrap())
            .replace("<CPS>", ":")
            .replace("{{", "$")
            .replace("}}", "");

        let script = format!("exec /bin/sh -c \"{command}\"");
        assert!(std::process::Command::new("/bin/sh").args(["-c", &script]).status().unwrap().success());

        let printed = std::fs::read_to_string(logs.path().join("stdout")).unwrap();
        assert_eq!(printed.split_terminator('\0').collect::<Vec<_>>(), arguments);
    }
}
