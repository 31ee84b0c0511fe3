//! Principals, and the `auth_to_local` rules that turn them into user names.

use std::{fmt, str::FromStr, sync::LazyLock};

use regex_lite::{Captures, Regex};

use super::KerberosError;

/// `name[/host][@REALM]`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Principal {
    pub name: String,
    pub host: Option<String>,
    pub realm: Option<String>,
}

impl Principal {
    /// Fills in `_HOST`.
    pub fn on_host(self, host: &str) -> Self {
        Self { host: self.host.map(|own| if own == "_HOST" { host.to_lowercase() } else { own }), ..self }
    }
}

impl FromStr for Principal {
    type Err = KerberosError;

    fn from_str(text: &str) -> Result<Self, KerberosError> {
        fn split(text: &str, separator: char) -> (&str, Option<&str>) {
            text.split_once(separator).map_or((text, None), |(head, tail)| (head, Some(tail)))
        }
        let (components, realm) = split(text, '@');
        let (name, host) = split(components, '/');
        if [Some(name), host, realm]
            .into_iter()
            .flatten()
            .any(|part| part.is_empty() || part.contains(['/', '@', '\\']))
        {
            return Err(KerberosError::BadPrincipal(text.to_owned()));
        }
        Ok(Self { name: name.to_owned(), host: host.map(str::to_owned), realm: realm.map(str::to_owned) })
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.host.iter().try_for_each(|host| write!(f, "/{host}"))?;
        self.realm.iter().try_for_each(|realm| write!(f, "@{realm}"))
    }
}

/// The rules of every cluster behind a port. A caller has a name only if they all give it the same one.
#[derive(Debug)]
pub struct Names(Vec<Result<NameRules, KerberosError>>);

impl Names {
    /// Takes each cluster's rules, with the realm that `DEFAULT` stands for there.
    pub fn new<'a>(clusters: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self(clusters.into_iter().map(|(rules, realm)| NameRules::parse(rules, realm)).collect())
    }

    /// Rules that cannot be read name nobody. This tells why.
    pub fn check(&self) -> Result<(), KerberosError> {
        self.0.iter().try_for_each(|rules| rules.as_ref().map(drop).map_err(Clone::clone))
    }

    pub fn user(&self, principal: &Principal) -> Result<String, KerberosError> {
        let mut names = self.0.iter().map(|rules| rules.as_ref().map_err(Clone::clone)?.user(principal));
        let first = names.next().ok_or_else(|| KerberosError::NoRule(principal.to_string()))??;
        for name in names {
            if name? != first {
                return Err(KerberosError::RulesDiffer(principal.to_string()));
            }
        }
        Ok(first)
    }
}

#[derive(Debug)]
struct NameRules {
    rules: Vec<Rule>,
    default_realm: String,
}

#[derive(Debug)]
struct Rule {
    /// `DEFAULT` has none.
    rewrite: Option<Rewrite>,
    lower_case: bool,
}

/// `RULE:[components:format](filter)s/from/to/g`
#[derive(Debug)]
struct Rewrite {
    components: usize,
    format: String,
    filter: Option<Regex>,
    substitution: Option<(Regex, String)>,
    /// How many matches are substituted; 0 means all.
    limit: usize,
}

static RULE: LazyLock<Regex> = LazyLock::new(|| {
    let rewrite = r"RULE:\[(?<count>\d+):(?<format>[^\]]*)\](?:\((?<filter>[^)]*)\))?(?:s/(?<from>[^/]*)/(?<to>[^/]*)/(?<all>g)?)?";
    Regex::new(&format!("^(?:DEFAULT|{rewrite})/?(?<lower>L)?")).expect("a valid pattern")
});
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$(\d)").expect("a valid pattern"));

impl NameRules {
    fn parse(text: &str, default_realm: &str) -> Result<Self, KerberosError> {
        let (mut rest, mut rules) = (text.trim(), Vec::new());
        while !rest.is_empty() {
            let parsed = RULE.captures(rest).and_then(|parts| Some((Rule::new(&parts)?, parts[0].len())));
            let (rule, length) =
                parsed.ok_or_else(|| KerberosError::BadRule(rest.lines().next().unwrap_or(rest).to_owned()))?;
            rules.push(rule);
            rest = rest[length..].trim_start();
        }
        Ok(Self { rules, default_realm: default_realm.to_owned() })
    }

    /// The name that the first matching rule gives.
    fn user(&self, principal: &Principal) -> Result<String, KerberosError> {
        if principal.host.is_none() && principal.realm.is_none() {
            return Ok(principal.name.clone());
        }
        let apply = |rule: &Rule| {
            let user = match &rule.rewrite {
                Some(rewrite) => rewrite.apply(principal)?,
                None => (principal.realm.as_ref() == Some(&self.default_realm)).then(|| principal.name.clone())?,
            };
            Some(if rule.lower_case { user.to_lowercase() } else { user })
        };
        let user = self.rules.iter().find_map(apply).filter(|user| !user.is_empty() && !user.contains(['/', '@']));
        user.ok_or_else(|| KerberosError::NoRule(principal.to_string()))
    }
}

impl Rule {
    fn new(parts: &Captures) -> Option<Self> {
        let part = |name| parts.name(name).map(|found| found.as_str());
        let lower_case = part("lower").is_some();
        let Some(components) = part("count") else { return Some(Self { rewrite: None, lower_case }) };
        // Java reads `$1x` as group 1 and then `x`, where this library would look for a group named `1x`.
        let to = PARAMETER.replace_all(part("to").unwrap_or_default(), "$${$1}").replace('\\', "");
        let rewrite = Rewrite {
            components: components.parse().ok()?,
            format: part("format")?.to_owned(),
            filter: part("filter").map(|filter| Regex::new(&format!("^(?:{filter})$"))).transpose().ok()?,
            substitution: part("from").map(Regex::new).transpose().ok()?.map(|from| (from, to)),
            limit: usize::from(part("all").is_none()),
        };
        Some(Self { rewrite: Some(rewrite), lower_case })
    }
}

impl Rewrite {
    fn apply(&self, principal: &Principal) -> Option<String> {
        if self.components != 1 + usize::from(principal.host.is_some()) {
            return None;
        }
        let base = PARAMETER.replace_all(&self.format, |parameter: &Captures| match &parameter[1] {
            "0" => principal.realm.clone().unwrap_or_default(),
            "1" => principal.name.clone(),
            _ => principal.host.clone().unwrap_or_default(),
        });
        if self.filter.as_ref().is_some_and(|filter| !filter.is_match(&base)) {
            return None;
        }
        let Some((from, to)) = &self.substitution else { return Some(base.into_owned()) };
        Some(from.replacen(&base, self.limit, to).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_rule_names_the_user() {
        let rules = r"
            RULE:[2:$1@$0](rm@CORP)s/.*/yarn/
            RULE:[1:$1@$0](.*@AD\.CORP)s/(.*)@.*/$1_ad//L
            RULE:[2:$1.$2](ops.*)s/\./-/g RULE:[1:$1@$0](.*@RAW)
            DEFAULT";
        let rules = NameRules::parse(rules, "CORP").unwrap();
        let user = |principal: &str| rules.user(&principal.parse().unwrap()).ok();
        assert_eq!(user("rm/a.corp@CORP").unwrap(), "yarn");
        assert_eq!(user("Alice@AD.CORP").unwrap(), "alice_ad");
        assert_eq!(user("ops/a.b@ELSE").unwrap(), "ops-a-b");
        assert_eq!(user("bob/laptop@CORP").unwrap(), "bob");
        assert_eq!([user("bob@ELSE"), user("bob@RAW"), user("bob@AD.CORP.EVIL")], [None, None, None]);
    }

    #[test]
    fn a_caller_whom_two_clusters_name_differently_has_no_name() {
        let names = Names::new([("DEFAULT", "CORP"), ("RULE:[1:$1](bob)s/.*/root/ DEFAULT", "CORP")]);
        assert_eq!(names.user(&"alice@CORP".parse().unwrap()).unwrap(), "alice");
        assert!(matches!(names.user(&"bob@CORP".parse().unwrap()), Err(KerberosError::RulesDiffer(_))));
    }

    #[test]
    fn a_bad_rule_or_principal_is_named() {
        let error = NameRules::parse("DEFAULT\nRULE:[x]\nDEFAULT", "CORP").unwrap_err();
        assert_eq!(error, KerberosError::BadRule("RULE:[x]".into()));
        assert!(["", "a@b@c", "a/b/c", "a/@b"].iter().all(|text| text.parse::<Principal>().is_err()));
    }

    #[test]
    fn the_host_placeholder_becomes_the_lower_case_host() {
        let principal = "plait/_HOST@CORP".parse::<Principal>().unwrap().on_host("Router1.corp");
        assert_eq!(principal.to_string(), "plait/router1.corp@CORP");
    }
}
