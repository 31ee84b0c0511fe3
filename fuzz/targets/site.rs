//! A site file, with the addresses, variables and name rules in it. It may include no other file.
#![no_main]

use plait_ipc::kerberos::Names;
use plait_proto::site::Site;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(Ok(site)) = str::from_utf8(input).map(Site::parse) else { return };
    site.keys().for_each(|key| drop(site.list(key)));
    let _ = (site.resource_managers(), site.local_dirs());
    let Ok(Some(kerberos)) = site.security().map(|security| security.kerberos) else { return };
    let names = Names::new([(kerberos.auth_to_local.as_str(), "CORP")]);
    if let Ok(user) = kerberos.principal.parse().and_then(|principal| names.user(&principal)) {
        assert!(!user.is_empty() && !user.contains(['/', '@']));
    }
});
