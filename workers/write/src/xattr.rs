//! `fs_xattr_set`.

use std::os::fd::OwnedFd;

use bulkhead_paths::Follow;
use bulkhead_protocol::args::FsXattrSet;
use bulkhead_protocol::text::{clip, quote};
use bulkhead_protocol::{Code, Failure};
use rustix::fs::{self, Mode, OFlags, XattrFlags};
use rustix::io::Errno;

use crate::attributes::XATTR_BYTES;
use crate::{Scope, counted, decode_base64, kind};

pub fn set(scope: &Scope, args: FsXattrSet) -> Result<String, Failure> {
    let name = quote(clip(&args.name, 300));
    // The other namespaces hold ACLs, labels and capabilities.
    if args.name.strip_prefix("user.").is_none_or(str::is_empty) || args.name.len() > 255 || args.name.contains('\0') {
        let why = "use a name of at most 255 bytes that starts with `user.`, such as user.comment";
        return Err(Code::InvalidArguments.because(format!("the attribute `{name}` cannot be set; {why}")));
    }
    let value = match (args.value_text, args.value_b64) {
        (Some(text), None) => text.0.into_bytes(),
        (None, Some(encoded)) => decode_base64(encoded, "value_b64")?,
        _ => return Err(Code::InvalidArguments.because("give exactly one of `value_text` and `value_b64`")),
    };
    let size = counted(value.len(), "byte");
    let too_large = || Code::TooLarge.because(format!("there is no room for an attribute of {size}; store less"));
    if value.len() > XATTR_BYTES {
        return Err(too_large());
    }
    let place = scope.boundary.resolve(&args.path, Follow::Yes)?;
    let shown = scope.show(&place);
    let open: OwnedFd = if scope.look(&place)?.is_some_and(|stat| kind(&stat).is_dir()) {
        scope.allowed(scope.guard.existing_folder(&place))?;
        place.open(OFlags::DIRECTORY, Mode::empty()).map_err(scope.failed("open", &place))?
    } else {
        scope.allowed(scope.guard.ordinary(&place))?;
        let (file, stat) = place.open_file(&shown)?;
        if stat.st_nlink > 1 {
            let why = "has other hard links, which would change too and may lie outside; set it on a copy";
            return Err(Code::Unsupported.because(format!("{shown} {why}")));
        }
        file.into()
    };
    match fs::fsetxattr(open, &args.name, &value, XattrFlags::empty()) {
        Ok(()) => Ok(format!("set {name} on {shown}: {size}")),
        Err(Errno::NOSPC | Errno::TOOBIG | Errno::RANGE) => Err(too_large()),
        Err(Errno::OPNOTSUPP) => Err(Code::Unsupported
            .because(format!("the file system of {shown} has no extended attributes; store the value in a file"))),
        Err(errno) => Err(scope.failed("set an attribute of", &place)(errno)),
    }
}
