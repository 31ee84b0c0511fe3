//! The few C types and functions of GSSAPI (RFC 2744) that we use, as MIT Kerberos exports them.

use std::{
    ffi::{c_char, c_int, c_void},
    ptr::{null, null_mut},
    sync::LazyLock,
};

use crate::kerberos::KerberosError;

const LIBRARY: &str = "libgssapi_krb5.so.2";

/// A name, credential or context that the library owns.
pub(super) type Handle = *mut c_void;

#[repr(C)]
pub(super) struct Buffer {
    length: usize,
    value: *const u8,
}

impl Buffer {
    /// The bytes must outlive the call that this is passed to.
    pub(super) fn lend(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), value: bytes.as_ptr() }
    }
}

/// A buffer that the library fills, and that we give back.
#[repr(transparent)]
pub(super) struct Output(Buffer);

impl Output {
    pub(super) fn new() -> Self {
        Self(Buffer { length: 0, value: null() })
    }

    pub(super) fn to_vec(&self) -> Vec<u8> {
        if self.0.value.is_null() {
            return Vec::new();
        }
        // SAFETY: the library set both fields, and keeps the bytes until we release them.
        unsafe { std::slice::from_raw_parts(self.0.value, self.0.length) }.to_vec()
    }

    pub(super) fn to_text(&self) -> String {
        String::from_utf8_lossy(&self.to_vec()).into_owned()
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Ok(api) = api() {
            // SAFETY: the buffer is empty, or the library allocated it.
            unsafe { (api.gss_release_buffer)(&mut 0, self) };
        }
    }
}

#[repr(C)]
pub(super) struct Oid {
    length: u32,
    elements: *const u8,
}

impl Oid {
    pub(super) const fn new(encoded: &'static [u8]) -> Self {
        Self { length: encoded.len() as u32, elements: encoded.as_ptr() }
    }
}

#[repr(C)]
pub(super) struct StoreEntry {
    pub key: *const c_char,
    pub value: *const c_char,
}

#[repr(C)]
pub(super) struct Store {
    pub count: u32,
    pub entries: *const StoreEntry,
}

/// An output that we have no use for.
pub(super) const fn unused() -> *mut c_void {
    null_mut()
}

/// Each function takes a place for its minor status first, and returns its major status.
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        pub(super) struct Api {
            $(pub $name: unsafe extern "C" fn(*mut u32, $($argument),*) -> u32,)*
            _library: libloading::Library,
        }

        fn load() -> Result<Api, libloading::Error> {
            // SAFETY: the library's initialisers are harmless, the signatures are those of its header, and it
            // stays loaded for as long as the pointers live.
            unsafe {
                let library = libloading::Library::new(LIBRARY)?;
                Ok(Api { $($name: *library.get(stringify!($name))?,)* _library: library })
            }
        }
    };
}

type Unused = *mut c_void;

functions! {
    gss_import_name(*const Buffer, *const Oid, *mut Handle);
    gss_display_name(Handle, *mut Output, Unused);
    gss_acquire_cred_from(Handle, u32, Unused, c_int, *const Store, *mut Handle, Unused, Unused);
    gss_inquire_cred(Handle, *mut Handle, Unused, Unused, Unused);
    gss_init_sec_context(Handle, *mut Handle, Handle, *const Oid, u32, u32, Unused, *const Buffer, Unused, *mut Output, Unused, Unused);
    gss_accept_sec_context(*mut Handle, Handle, *const Buffer, Unused, *mut Handle, Unused, *mut Output, Unused, Unused, Unused);
    gss_wrap(Handle, c_int, u32, *const Buffer, *mut c_int, *mut Output);
    gss_unwrap(Handle, *const Buffer, *mut Output, *mut c_int, Unused);
    gss_display_status(u32, c_int, Unused, *mut u32, *mut Output);
    gss_release_buffer(*mut Output);
    gss_release_name(*mut Handle);
    gss_release_cred(*mut Handle);
    gss_delete_sec_context(*mut Handle, Unused);
}

pub(super) fn api() -> Result<&'static Api, KerberosError> {
    static API: LazyLock<Result<Api, String>> = LazyLock::new(|| load().map_err(|error| error.to_string()));
    API.as_ref().map_err(|cause| KerberosError::NoLibrary(cause.clone()))
}
