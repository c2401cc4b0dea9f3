//! Edits the user's configuration file and keeps their comments and layout. Nothing is saved that
//! the broker's own parser would refuse.
//!
//! A key is given as its path of names: `["exec", "allow"]`, or `["workspace", NAME, "enable"]` with
//! the name from [`ConfigEdit::workspace`].

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bulkhead_broker::config;
use bulkhead_protocol::policy::expand_home;
use toml_edit::{Array, Document, DocumentMut, Item, Table, TableLike, Value};

use crate::user_file::UserFile;

pub struct ConfigEdit {
    pub file: UserFile,
    document: DocumentMut,
}

impl ConfigEdit {
    /// A file that does not exist counts as empty.
    pub fn open(path: &Path) -> Result<ConfigEdit> {
        let file = UserFile::read(path)?;
        let document = file.text.parse().with_context(|| format!("in the configuration file {path:?}"))?;
        Ok(ConfigEdit { file, document })
    }

    /// The name of the table for `root`: the one in the file, however it is spelled, or else a new one.
    pub fn workspace(&self, root: &Path, home: &Path) -> Result<String> {
        let table = self.tables(home).into_iter().rfind(|(folder, _)| folder == root);
        table.map_or_else(|| spell(root, home), |(_, name)| Ok(name.into()))
    }

    pub fn get(&self, key: &[&str]) -> Option<&Item> {
        key.iter().try_fold(self.document.as_item(), |table, name| table.get(name))
    }

    /// `None` if the key is not set, which is not the same as an empty list.
    pub fn list(&self, key: &[&str]) -> Option<Vec<String>> {
        Some(self.get(key)?.as_array()?.iter().filter_map(Value::as_str).map(String::from).collect())
    }

    /// The lists that `key` has at the top of the file and in the tables that apply to `root`, outermost first.
    pub fn layers(&self, root: &Path, home: &Path, key: &[&str]) -> Vec<Vec<String>> {
        let tables = self.tables(home).into_iter().filter(|(folder, _)| root.starts_with(folder));
        let keys = tables.map(|(_, name)| [&["workspace", name], key].concat());
        [key.to_vec()].into_iter().chain(keys).filter_map(|key| self.list(&key)).collect()
    }

    /// Each workspace table's real folder and name, in the order in which the broker applies them.
    fn tables(&self, home: &Path) -> Vec<(PathBuf, &str)> {
        let tables = self.get(&["workspace"]).and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter);
        let real = |name: &str| expand_home(name.as_ref(), home).canonicalize().ok();
        let mut tables: Vec<_> = tables.filter_map(|(name, _)| Some((real(name)?, name))).collect();
        tables.sort_by_key(|(folder, name)| (folder.clone(), Path::new(*name)));
        tables
    }

    pub fn set(&mut self, key: &[&str], value: impl Into<Value>) -> Result<()> {
        let (table, name) = self.table_of(key)?;
        let mut value = value.into();
        match table.get_mut(name).and_then(Item::as_value_mut) {
            Some(old) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => drop(table.insert(name, value.into())),
        }
        Ok(())
    }

    /// Makes the list hold `items`. Those that it holds already keep their places and comments.
    pub fn set_list(&mut self, key: &[&str], items: &[String]) -> Result<()> {
        let mut list = self.get(key).and_then(Item::as_array).cloned().unwrap_or_default();
        for index in (0..list.len()).rev() {
            if !items.iter().any(|item| list.get(index).and_then(Value::as_str) == Some(item)) {
                take_out(&mut list, index);
            }
        }
        for item in items {
            if list.iter().all(|old| old.as_str() != Some(item)) {
                append(&mut list, item);
            }
        }
        self.set(key, list)
    }

    /// Removes the key, and the tables that this leaves empty. The comments around them stay.
    pub fn remove(&mut self, key: &[&str]) -> Result<()> {
        let Some((name, above)) = key.split_last() else { return Ok(()) };
        let mut text = self.text();
        let parsed = Document::parse(text.clone())?;
        let table = above.iter().try_fold(parsed.as_item(), |table, name| table.get(name));
        match table.and_then(|table| Some((table.is_table(), table.get(name)?))) {
            Some((true, item)) => {
                // Without its header, a table's keys would fall to the table before it.
                ensure!(item.as_table().is_none_or(Table::is_empty), "remove the keys of `{name}` one by one");
                let span = item.span().context("it has no place in the file")?;
                let mut start = text[..span.start].rfind('\n').map_or(0, |at| at + 1);
                let mut end = text.len() - text[span.end..].trim_start_matches([' ', '\t']).len();
                if !text[end..].starts_with('#') {
                    end = text.len().min(end + 1);
                    // A header takes along the blank line that set it apart.
                    end += usize::from(item.is_table() && start == 0 && text[end..].starts_with('\n'));
                    start -= usize::from(item.is_table() && text[..start].ends_with("\n\n"));
                }
                text.replace_range(start..end, "");
                self.document = text.parse()?;
            }
            Some((false, _)) => drop(self.table_of(key)?.0.remove(name)),
            None => {}
        }
        let is_empty = |table: &Item| table.as_table_like().is_some_and(|table| table.iter().next().is_none());
        if self.get(above).is_none_or(is_empty) { self.remove(above) } else { Ok(()) }
    }

    /// What the file would hold.
    pub fn text(&self) -> String {
        self.document.to_string()
    }

    pub fn check(&self) -> Result<()> {
        config::check(&self.text()).with_context(|| format!("in the configuration file {:?}", self.file.path))
    }

    /// Running servers take no notice until they are reloaded.
    pub fn save(&self) -> Result<()> {
        self.check()?;
        self.file.replace(&self.text())
    }

    /// The table that holds `key`, made if need be, and the key's last name.
    fn table_of<'k>(&mut self, key: &[&'k str]) -> Result<(&mut dyn TableLike, &'k str)> {
        let (last, above) = key.split_last().context("an empty key")?;
        let header_depth = if key[0] == "workspace" { 2 } else { 1 };
        let mut header = Table::new();
        if above.len() >= header_depth && self.get(&above[..header_depth]).is_none() {
            // It goes below the comments that end the file, since those belong to the table before it.
            let gap = if self.text().is_empty() { "" } else { "\n" };
            let trailing = self.document.trailing().as_str().unwrap_or_default().to_owned();
            if above.len() == 1 || self.get(&["workspace"]).is_none_or(Item::is_table) {
                header.decor_mut().set_prefix(trailing + gap);
                self.document.set_trailing("");
            }
            header.set_position(Some(isize::MAX));
        }
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        for (depth, name) in (1..).zip(above) {
            if !table.contains_key(name) {
                let mut new = if depth == header_depth { header.clone() } else { Table::new() };
                new.set_implicit(depth < header_depth);
                new.set_dotted(depth > header_depth);
                table.insert(name, new.into());
            }
            table = table
                .get_mut(name)
                .and_then(Item::as_table_like_mut)
                .with_context(|| format!("`{name}` is not a table"))?;
        }
        Ok((table, last))
    }
}

/// `path` as the file should hold it: from `~` where it can be.
pub fn spell(path: &Path, home: &Path) -> Result<String> {
    let home = home.canonicalize().unwrap_or_else(|_| home.into());
    let short = path.strip_prefix(home).map_or_else(|_| path.into(), |rest| PathBuf::from("~").join(rest));
    short.to_str().map(String::from).with_context(|| format!("{path:?} is not valid UTF-8"))
}

/// The text before the item at `index`, or before the closing bracket. A comment that ends a line lies here.
fn lead(list: &Array, index: usize) -> String {
    let raw = list.get(index).map_or(Some(list.trailing()), |item| item.decor().prefix());
    raw.and_then(|raw| raw.as_str()).unwrap_or_default().into()
}

fn set_lead(list: &mut Array, index: usize, lead: String) {
    match list.get_mut(index) {
        Some(item) => item.decor_mut().set_prefix(lead),
        None => list.set_trailing(lead),
    }
}

fn take_out(list: &mut Array, index: usize) {
    let (own, next) = (lead(list, index), lead(list, index + 1));
    let removed = list.remove(index);
    let next = removed.decor().suffix().and_then(|raw| raw.as_str()).unwrap_or_default().to_owned() + &next;
    let kept = match own.rfind('\n') {
        Some(end) if next.contains('\n') => own[..end].to_owned() + &next,
        Some(_) => own,
        None if index == 0 && !next.contains('\n') => own,
        None => next,
    };
    set_lead(list, index, kept);
}

fn append(list: &mut Array, item: &str) {
    let end = list.len();
    let last = end.checked_sub(1).map(|last| lead(list, last)).unwrap_or_default();
    let mut closing = lead(list, end);
    if let Some(decor) = list.iter_mut().last().map(Value::decor_mut) {
        closing.insert_str(0, decor.suffix().and_then(|raw| raw.as_str()).unwrap_or_default());
        decor.set_suffix("");
    }
    // One item a line stays one item a line.
    let (prefix, closing) = match (last.rfind('\n'), closing.rfind('\n')) {
        (Some(indent), Some(line)) => (closing[..line].to_owned() + &last[indent..], closing[line..].to_owned()),
        _ => (if end == 0 { "" } else { " " }.to_owned(), closing),
    };
    list.push_formatted(Value::from(item).decorated(prefix, ""));
    list.set_trailing(closing);
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn opened(text: &str) -> (tempfile::TempDir, ConfigEdit) {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("real.toml"), text).unwrap();
        symlink("real.toml", folder.path().join("config.toml")).unwrap();
        let edit = ConfigEdit::open(&folder.path().join("config.toml")).unwrap();
        (folder, edit)
    }

    fn strings(items: &str) -> Vec<String> {
        items.split_whitespace().map(String::from).collect()
    }

    #[test]
    fn a_new_table_goes_last_and_leaves_no_trace() {
        let key = ["workspace", "~/app", "exec", "allow"];
        for text in ["", "# a note\n", "[workspace.\"/b\"]\n\n[exec]\nallow = []\n# read = []\n", "workspace = {}\n"] {
            let (_folder, mut edit) = opened(text);
            edit.set_list(&key, &strings("git sh")).unwrap();
            edit.check().unwrap();
            assert_eq!(
                edit.text().parse::<DocumentMut>().unwrap()["workspace"]["~/app"]["exec"]["allow"][1].as_str(),
                Some("sh")
            );
            let inline = text.contains('{');
            assert!(inline || edit.text().starts_with(text), "{}", edit.text());
            edit.remove(&key).unwrap();
            assert_eq!(edit.text(), if inline { "" } else { text });
        }
    }

    #[test]
    fn a_list_keeps_its_layout_and_comments() {
        for (text, longer) in [
            ("deny = [\"a\"] # why\n", "deny = [\"a\", \"b\"] # why\n"),
            ("deny = [\n  'a', # why\n]\n", "deny = [\n  'a', # why\n  \"b\",\n]\n"),
            ("deny = [\n  'a' # why\n]\n", "deny = [\n  'a', # why\n  \"b\"\n]\n"),
        ] {
            let (_folder, mut edit) = opened(text);
            edit.set_list(&["deny"], &strings("a b")).unwrap();
            assert_eq!(edit.text(), longer);
            edit.set_list(&["deny"], &strings("a")).unwrap();
            assert_eq!(edit.text(), text);
        }
    }

    #[test]
    fn saving_keeps_the_link_the_mode_and_the_line_endings() {
        let (folder, mut edit) = opened("\u{feff}# mine\r\n[exec]\r\nkill_any = true # for now\r\n");
        let real = folder.path().join("real.toml");
        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        edit.set(&["exec", "kill_any"], false).unwrap();
        edit.save().unwrap();
        assert_eq!(fs::read_to_string(&real).unwrap(), "\u{feff}# mine\r\n[exec]\r\nkill_any = false # for now\r\n");
        assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
        assert!(edit.file.path.is_symlink());
    }

    #[test]
    fn neither_a_bad_value_nor_a_stale_edit_is_saved() {
        let (_folder, mut edit) = opened("");
        edit.set_list(&["enable"], &strings("everything")).unwrap();
        assert!(format!("{:#}", edit.save().unwrap_err()).contains("unknown variant"));
        edit.set_list(&["enable"], &strings("write")).unwrap();
        fs::write(&edit.file.path, "# newer\n").unwrap();
        assert!(format!("{:#}", edit.save().unwrap_err()).contains("changed meanwhile"));
        assert_eq!(fs::read_to_string(&edit.file.path).unwrap(), "# newer\n");
    }
}
