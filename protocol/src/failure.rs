//! A failed call, as its reader sees it: `code: what happened; what to do next`.

use bincode::{Decode, Encode};

macro_rules! codes {
    ($($variant:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
        pub enum Code { $($variant,)* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Code::$variant => $name,)* }
            }
        }
    };
}

codes! {
    Locked "locked",
    NotEnabled "not_enabled",
    OutsideWorkspace "outside_workspace",
    DeniedPath "denied_path",
    ProtectedPath "protected_path",
    ProgramNotAllowed "program_not_allowed",
    InvalidArguments "invalid_arguments",
    TooLarge "too_large",
    NotFound "not_found",
    Exists "exists",
    NoMatch "no_match",
    Ambiguous "ambiguous",
    Timeout "timeout",
    Busy "busy",
    HelperMissing "helper_missing",
    Unsupported "unsupported",
    SandboxViolation "sandbox_violation",
    IoError "io_error",
}

impl Code {
    /// Builds the failure. Text that came from a user must pass through [`crate::text`] first.
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into() }
    }

    /// Whether Bulkhead said no, as opposed to the work going wrong.
    pub fn is_refusal(self) -> bool {
        use Code::*;
        matches!(
            self,
            Locked | NotEnabled | OutsideWorkspace | DeniedPath | ProtectedPath | ProgramNotAllowed | SandboxViolation
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, thiserror::Error)]
#[error("{}: {message}", code.name())]
pub struct Failure {
    pub code: Code,
    pub message: String,
}

impl Failure {
    /// A failed system call. `step` is a verb, `object` what it was tried on, ready to show.
    pub fn io(step: &str, object: &str, error: impl Into<std::io::Error>) -> Failure {
        use std::io::ErrorKind::*;
        let error = error.into();
        let (code, next) = match error.kind() {
            NotFound => (Code::NotFound, "check the name"),
            AlreadyExists => (Code::Exists, "choose another name"),
            NotADirectory => (Code::NotFound, "a part of the path is a file, not a folder"),
            InvalidFilename => (Code::InvalidArguments, "use a shorter name"),
            PermissionDenied => (Code::IoError, "ask the user to check its owner and mode"),
            StorageFull | QuotaExceeded => (Code::IoError, "free some space and try again"),
            _ => (Code::IoError, "tell the user if it happens again"),
        };
        code.because(format!("cannot {step} {object}: {error}; {next}"))
    }
}
