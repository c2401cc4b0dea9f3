//! Keeps the user's own Claude Code settings out of commits, by a list that the repository does not share.

use anyhow::Result;

use super::claude_settings::FILE;
use super::{Plan, Project};
use crate::user_file::UserFile;

fn line() -> String {
    format!("**/{FILE}\n")
}

pub fn add(project: &Project, plan: &mut Plan) -> Result<()> {
    let Some(git) = &project.git else { return Ok(()) };
    let path = git.common.join("info/exclude");
    if project.ask_git(&["check-ignore", FILE]).is_some() || path.ancestors().take(2).any(|path| path.is_symlink()) {
        return Ok(());
    }
    let file = UserFile::read(&path)?;
    if !file.text.contains(&line()) {
        let gap = if file.text.is_empty() || file.text.ends_with('\n') { "" } else { "\n" };
        let text = format!("{}{gap}{}", file.text, line());
        plan.receipt.exclude_file = Some(path);
        plan.edit("Keep those settings out of commits", file, text, Some(format!("+{}", line())));
    }
    Ok(())
}

pub fn remove(plan: &mut Plan) -> Result<()> {
    let Some(path) = &plan.receipt.exclude_file else { return Ok(()) };
    let file = UserFile::read(path)?;
    let text = file.text.split_inclusive('\n').filter(|old| *old != line()).collect();
    plan.edit("Stop hiding those settings from git", file, text, Some(format!("-{}", line())));
    Ok(())
}
