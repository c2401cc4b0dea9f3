//! The relay's certificate, which is taken up again when it is renewed.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// The chain's file and the key's.
type Files = (PathBuf, PathBuf);

pub struct Certificate {
    files: Files,
    seen: [Option<SystemTime>; 2],
    acceptor: TlsAcceptor,
}

fn changed((chain, key): &Files) -> [Option<SystemTime>; 2] {
    [chain, key].map(|file| file.metadata().and_then(|file| file.modified()).ok())
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange; aws-lc has, and takes minutes to build")]
fn read((chain, key): &Files) -> Result<TlsAcceptor> {
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = certificates.with_context(|| format!("cannot read PEM certificates from {chain:?}"))?;
    let secret = PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read a PEM key from {key:?}"))?;
    let config = ServerConfig::builder().with_no_client_auth().with_single_cert(certificates, secret);
    Ok(Arc::new(config.with_context(|| format!("{chain:?} and {key:?} are not a certificate and its key"))?).into())
}

impl Certificate {
    pub fn load(files: Files) -> Result<Certificate> {
        Ok(Certificate { seen: changed(&files), acceptor: read(&files)?, files })
    }

    pub fn acceptor(&mut self) -> TlsAcceptor {
        let now = changed(&self.files);
        if std::mem::replace(&mut self.seen, now) != now {
            match read(&self.files) {
                Ok(acceptor) => self.acceptor = acceptor,
                Err(error) => tracing::warn!("the old certificate stays: {error:#}"),
            }
        }
        self.acceptor.clone()
    }
}
