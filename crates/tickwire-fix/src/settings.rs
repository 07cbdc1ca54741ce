//! The settings file, in QuickFIX's format.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use quickfix_tokio::{SessionConfig, Settings};
use tickwire::market::Account;

const KEYS: &str = "BeginString SenderCompID SenderSubID SenderLocationID TargetCompID TargetSubID \
    TargetLocationID SocketConnectHost SocketConnectPort HeartBtInt ReconnectInterval LogonTimeout \
    StartTime EndTime StartDay EndDay UseLocalTime MaxMessagesInResendRequest ConnectionType \
    Account Username PasswordFile Replace";

/// With no stored messages the engine can only answer a resend request with a gap fill. With no
/// check of latency or against a dictionary, it never discards a fill that is late or unusual.
const FIXED: [(&str, &str); 4] = [
    ("ConnectionType", "initiator"),
    ("PersistMessages", "N"),
    ("CheckLatency", "N"),
    ("UseDataDictionary", "N"),
];

/// Why a FIX venue could not be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FixError {
    /// The settings cannot be read, or have a mistake.
    #[error("bad FIX settings in {}: {problem}", file.display())]
    #[non_exhaustive]
    BadSettings {
        /// The file.
        file: PathBuf,
        /// The mistake.
        problem: String,
    },
    /// The engine's thread could not be started.
    #[error("cannot start the FIX engine: {0}")]
    Start(#[from] io::Error),
}

/// One FIX session, as `docs/fix.md` describes its file.
#[derive(Clone)]
pub struct FixSettings {
    pub(crate) engine: Settings,
    /// The version and the two CompIDs, in words.
    pub(crate) name: String,
    pub(crate) is_4_2: bool,
    pub(crate) account: Option<Account>,
    pub(crate) username: Option<String>,
    pub(crate) password: Option<String>,
    pub(crate) has_native_replace: bool,
}

impl FixSettings {
    /// Reads a settings file, and the password file that it names.
    ///
    /// # Errors
    /// A file cannot be read, a key is unknown or missing, or a value is wrong.
    pub fn from_file(file: impl AsRef<Path>) -> Result<Self, FixError> {
        let file = file.as_ref();
        Self::read(file).map_err(|problem| FixError::BadSettings {
            file: file.into(),
            problem: problem.to_string(),
        })
    }

    fn read(file: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        let Settings { defaults: mut keys, sessions } = Settings::parse(&read_text(file)?)?;
        let [session] = <[_; 1]>::try_from(sessions).map_err(|_| "it needs one [SESSION]")?;
        keys.extend(session);
        if let Some(key) = keys.keys().find(|key| !KEYS.split_whitespace().any(|it| it == *key)) {
            return Err(format!("`{key}` is not a setting. They are: {KEYS}").into());
        }
        choice(&keys, "ConnectionType", &["initiator"])?;
        keys.extend(FIXED.map(|(key, value)| (key.into(), value.into())));
        for (key, default) in [("HeartBtInt", "30"), ("ReconnectInterval", "1")] {
            let seconds = keys.entry(key.into()).or_insert(default.into());
            seconds.parse::<std::num::NonZeroU16>().map_err(|_| format!("{key} is 1 to 65535"))?;
        }
        let id = SessionConfig::from_map(&keys)?.session_id;
        let password_file = keys.get("PasswordFile").map(|name| file.with_file_name("").join(name));
        Ok(Self {
            name: format!(
                "{} from {} to {}",
                id.begin_string, id.sender_comp_id, id.target_comp_id
            ),
            is_4_2: choice(&keys, "BeginString", &["FIX.4.2", "FIX.4.4"])? == 0,
            account: keys.get("Account").map(|name| name.parse()).transpose()?,
            username: keys.get("Username").cloned(),
            password: password_file.map(|file| read_password(&file)).transpose()?,
            has_native_replace: choice(&keys, "Replace", &["native", "cancel-new"])? == 0,
            engine: Settings { defaults: HashMap::new(), sessions: vec![keys] },
        })
    }
}

/// The version and the two CompIDs.
impl fmt::Display for FixSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

/// It leaves out the password.
impl fmt::Debug for FixSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FixSettings").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Which of `values` a key has. The first is the default.
fn choice(keys: &HashMap<String, String>, key: &str, values: &[&str]) -> Result<usize, String> {
    let found = keys.get(key).map_or(Some(0), |given| values.iter().position(|it| it == given));
    found.ok_or_else(|| format!("{key} must be {}", values.join(" or ")))
}

fn read_text(file: &Path) -> io::Result<String> {
    Ok(fs::read_to_string(file)?.trim_start_matches('\u{feff}').to_owned())
}

fn read_password(file: &Path) -> Result<String, String> {
    let read = || {
        if fs::metadata(file)?.permissions().mode() & 0o007 != 0 {
            return Err(io::Error::other("every user has access to it: run chmod o-rwx on it"));
        }
        let password = read_text(file)?.trim_end_matches(['\r', '\n']).to_owned();
        if password.is_empty() || password.contains(char::is_control) {
            return Err(io::Error::other("it must hold one line of text"));
        }
        Ok(password)
    };
    read().map_err(|cause| format!("cannot take a password from {}: {cause}", file.display()))
}
