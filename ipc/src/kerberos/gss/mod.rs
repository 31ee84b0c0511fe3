//! Safe owners of GSSAPI's names, credentials and contexts. This is the workspace's only unsafe code.
//!
//! Every call passes handles that are null or that these types own, and buffers that outlive the call.
#![allow(unsafe_code)]

mod ffi;

use std::{
    ffi::{CStr, CString, c_int},
    ptr::{null, null_mut},
};

use ffi::{Api, Buffer, Handle, Oid, Output, Store, StoreEntry, api, unused};

use super::KerberosError;

const COMPLETE: u32 = 0;
const CONTINUE_NEEDED: u32 = 1;
const INITIATE: c_int = 1;
const ACCEPT: c_int = 2;
const FOREVER: u32 = u32::MAX;
/// Mutual proof, replay and sequence checks, privacy and integrity. We never delegate our own ticket.
const FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";

#[derive(Clone, Copy)]
pub(crate) enum Mechanism {
    Kerberos,
    Spnego,
}

impl Mechanism {
    fn oid(self) -> Oid {
        Oid::new(match self {
            Self::Kerberos => b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02",
            Self::Spnego => b"\x2b\x06\x01\x05\x05\x02",
        })
    }
}

/// Makes one call. Notices, such as that of a repeated token, count as failures too.
fn call(action: &'static str, function: impl FnOnce(&Api, *mut u32) -> u32) -> Result<u32, KerberosError> {
    let (api, mut minor) = (api()?, 0);
    let major = function(api, &mut minor);
    if major == COMPLETE || major == CONTINUE_NEEDED {
        return Ok(major);
    }
    let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
    let mut text = Output::new();
    unsafe { (api.gss_display_status)(&mut 0, status, kind, unused(), &mut 0, &mut text) };
    Err(KerberosError::Gss { action, cause: text.to_text() })
}

struct Name(Handle);

impl Name {
    fn import(principal: &str) -> Result<Self, KerberosError> {
        let (mut name, text) = (Self(null_mut()), Buffer::lend(principal.as_bytes()));
        call("read a principal's name", |api, minor| unsafe {
            (api.gss_import_name)(minor, &text, &Oid::new(PRINCIPAL_NAME), &mut name.0)
        })?;
        Ok(name)
    }

    fn display(&self) -> Result<String, KerberosError> {
        let mut text = Output::new();
        call("show a principal's name", |api, minor| unsafe {
            (api.gss_display_name)(minor, self.0, &mut text, unused())
        })?;
        Ok(text.to_text())
    }
}

pub(super) struct Credential(Handle);

impl Credential {
    pub(super) fn initiator(principal: Option<&str>, store: &[(&CStr, &str)]) -> Result<Self, KerberosError> {
        let name = principal.map_or(Ok(Name(null_mut())), Name::import)?;
        Self::acquire("get a Kerberos ticket", &name, INITIATE, store)
    }

    pub(super) fn acceptor(keytab: &str) -> Result<Self, KerberosError> {
        Self::acquire("read the keytab", &Name(null_mut()), ACCEPT, &[(c"keytab", keytab)])
    }

    fn acquire(
        action: &'static str,
        name: &Name,
        usage: c_int,
        store: &[(&CStr, &str)],
    ) -> Result<Self, KerberosError> {
        let values = store.iter().map(|(_, value)| CString::new(*value)).collect::<Result<Vec<_>, _>>();
        let values = values.map_err(|cause| KerberosError::Gss { action, cause: cause.to_string() })?;
        let entry =
            |((key, _), value): (&(&CStr, _), &CString)| StoreEntry { key: key.as_ptr(), value: value.as_ptr() };
        let entries: Vec<_> = store.iter().zip(&values).map(entry).collect();
        let store = Store { count: entries.len() as u32, entries: entries.as_ptr() };
        let store = if entries.is_empty() { null() } else { &raw const store };
        let mut credential = Self(null_mut());
        call(action, |api, minor| unsafe {
            (api.gss_acquire_cred_from)(
                minor,
                name.0,
                FOREVER,
                unused(),
                usage,
                store,
                &mut credential.0,
                unused(),
                unused(),
            )
        })?;
        Ok(credential)
    }

    pub(super) fn principal(&self) -> Result<String, KerberosError> {
        let mut name = Name(null_mut());
        call("get a Kerberos ticket", |api, minor| unsafe {
            (api.gss_inquire_cred)(minor, self.0, &mut name.0, unused(), unused(), unused())
        })?;
        name.display()
    }
}

/// One side of an exchange with one peer.
pub(crate) struct Context {
    handle: Handle,
    credential: Credential,
    /// Whom an initiator calls, and how.
    target: Option<(Name, Mechanism)>,
    caller: Option<String>,
    established: bool,
}

// SAFETY: the library ties no handle to a thread, and `&mut self` keeps two threads from using one at once.
unsafe impl Send for Context {}

impl Context {
    pub(super) fn acceptor(credential: Credential) -> Self {
        Self { handle: null_mut(), credential, target: None, caller: None, established: false }
    }

    pub(super) fn initiator(credential: Credential, server: &str, mechanism: Mechanism) -> Result<Self, KerberosError> {
        let mut context = Self::acceptor(credential);
        context.target = Some((Name::import(server)?, mechanism));
        Ok(context)
    }

    pub(crate) fn is_established(&self) -> bool {
        self.established
    }

    /// The initiator's principal, once an acceptor has checked it.
    pub(crate) fn caller(&self) -> Option<&str> {
        self.caller.as_deref()
    }

    /// Takes the peer's token, and gives ours, which may be empty.
    pub(crate) fn step(&mut self, token: &[u8]) -> Result<Vec<u8>, KerberosError> {
        let (input, mut output, mut caller) = (Buffer::lend(token), Output::new(), Name(null_mut()));
        let (handle, credential, none) = (&raw mut self.handle, self.credential.0, unused());
        let status = match &self.target {
            Some((server, mechanism)) => call("sign in with Kerberos", |api, minor| unsafe {
                let oid = mechanism.oid();
                (api.gss_init_sec_context)(
                    minor,
                    credential,
                    handle,
                    server.0,
                    &oid,
                    FLAGS,
                    0,
                    none,
                    &input,
                    none,
                    &mut output,
                    none,
                    none,
                )
            }),
            None => call("check the caller's Kerberos ticket", |api, minor| unsafe {
                (api.gss_accept_sec_context)(
                    minor,
                    handle,
                    credential,
                    &input,
                    none,
                    &mut caller.0,
                    none,
                    &mut output,
                    none,
                    none,
                    none,
                )
            }),
        }?;
        self.established = status == COMPLETE;
        if self.established && self.target.is_none() {
            self.caller = Some(caller.display()?);
        }
        Ok(output.to_vec())
    }

    pub(crate) fn wrap(&mut self, message: &[u8], encrypt: bool) -> Result<Vec<u8>, KerberosError> {
        let (input, mut output, mut encrypted) = (Buffer::lend(message), Output::new(), 0);
        call("wrap a frame", |api, minor| unsafe {
            (api.gss_wrap)(minor, self.handle, encrypt.into(), 0, &input, &mut encrypted, &mut output)
        })?;
        require_privacy("wrap a frame", encrypt, encrypted).map(|()| output.to_vec())
    }

    pub(crate) fn unwrap(&mut self, token: &[u8], must_be_encrypted: bool) -> Result<Vec<u8>, KerberosError> {
        let (input, mut output, mut encrypted) = (Buffer::lend(token), Output::new(), 0);
        call("unwrap a frame", |api, minor| unsafe {
            (api.gss_unwrap)(minor, self.handle, &input, &mut output, &mut encrypted, unused())
        })?;
        require_privacy("unwrap a frame", must_be_encrypted, encrypted).map(|()| output.to_vec())
    }
}

fn require_privacy(action: &'static str, wanted: bool, encrypted: c_int) -> Result<(), KerberosError> {
    if wanted && encrypted == 0 {
        Err(KerberosError::Gss { action, cause: "it is not encrypted".to_owned() })
    } else {
        Ok(())
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        let _ = api().map(|api| unsafe { (api.gss_release_name)(&mut 0, &mut self.0) });
    }
}

impl Drop for Credential {
    fn drop(&mut self) {
        let _ = api().map(|api| unsafe { (api.gss_release_cred)(&mut 0, &mut self.0) });
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _ = api().map(|api| unsafe { (api.gss_delete_sec_context)(&mut 0, &mut self.handle, unused()) });
    }
}
