//! Carries an inode's owner, mode, ACLs and extended attributes over to a new one.

use std::io;
use std::os::fd::AsFd;

use rustix::buffer::spare_capacity;
use rustix::fs::{self, Gid, Mode, Stat, XattrFlags};
use rustix::io::Errno;

use crate::kind;

/// The kernel's limit for one value, and for the list of names.
pub const XATTR_BYTES: usize = 64 << 10;

const ACL: &[u8] = b"system.posix_acl_access";
const DEFAULT_ACL: &[u8] = b"system.posix_acl_default";
const SET_ID: u32 = 0o6000;

/// Returns whether the owner and the group could be kept too. A worker has no capabilities, so it
/// cannot give a file away, nor to a group that the user is not in.
pub fn carry(old: impl AsFd, stat: &Stat, new: impl AsFd) -> io::Result<bool> {
    let made = fs::fstat(&new)?;
    let group_kept = made.st_gid == stat.st_gid || fs::fchown(&new, None, Some(Gid::from_raw(stat.st_gid))).is_ok();
    let is_folder = kind(stat).is_dir();
    // What the new inode inherited from its folder could let in people whom the old one kept out.
    for inherited in [ACL].into_iter().chain(is_folder.then_some(DEFAULT_ACL)) {
        match fs::fremovexattr(&new, inherited) {
            Ok(()) | Err(Errno::NODATA | Errno::OPNOTSUPP) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
    carry_xattrs(&old, &new)?;
    // The kernel, too, takes the set-id bits from a file that is written.
    let mode = stat.st_mode & if is_folder { 0o7777 } else { 0o7777 & !SET_ID };
    if fs::fstat(&new)?.st_mode & 0o7777 != mode {
        fs::fchmod(&new, Mode::from_raw_mode(mode))?;
    }
    Ok(group_kept && made.st_uid == stat.st_uid)
}

pub fn is_set_id(stat: &Stat) -> bool {
    stat.st_mode & SET_ID != 0
}

fn carry_xattrs(old: impl AsFd, new: impl AsFd) -> io::Result<()> {
    let mut list = Vec::with_capacity(XATTR_BYTES);
    match fs::flistxattr(&old, spare_capacity(&mut list)) {
        Ok(0) | Err(Errno::OPNOTSUPP) => return Ok(()),
        listed => listed?,
    };
    let mut names: Vec<_> = list.split(|byte| *byte == 0).filter(|name| !name.is_empty()).collect();
    // The ACL can take away the right to set the others.
    names.sort_by_key(|name| *name == ACL);
    for name in names {
        let mut value = Vec::with_capacity(XATTR_BYTES);
        fs::fgetxattr(&old, name, spare_capacity(&mut value))?;
        match fs::fsetxattr(&new, name, &value, XattrFlags::empty()) {
            // Labels, file capabilities and signatures are the kernel's to give.
            Err(Errno::PERM | Errno::ACCESS | Errno::OPNOTSUPP) if name.starts_with(b"security.") => {}
            Err(errno) => {
                let message = format!("its attribute {} would be lost: {errno}", name.escape_ascii());
                return Err(io::Error::new(errno.kind(), message));
            }
            Ok(()) => {}
        }
    }
    Ok(())
}
