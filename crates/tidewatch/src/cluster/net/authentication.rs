//! Where a peer is authenticated: [`authenticate`] runs a Noise handshake that proves the cluster's secret. It returns
//! the halves of an encrypted byte stream, in which each message follows its length in two bytes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use snow::StatelessTransportState;

/// Both sides add ephemeral keys to the shared one, so recorded traffic stays secret if that is stolen later.
const PROTOCOL: &str = "Noise_NNpsk0_25519_ChaChaPoly_SHA256";
const TAG_BYTES: usize = 16;
const HANDSHAKE_BYTES: usize = 32 + TAG_BYTES;
const LONGEST_MESSAGE: usize = u16::MAX as usize;

#[derive(Clone)]
pub(super) struct SharedKey([u8; 32]);

impl SharedKey {
    pub(super) fn of(secret: &str) -> Self {
        Self(Sha256::new().chain_update("tidewatch cluster\0").chain_update(secret).finalize().into())
    }
}

pub(super) struct EncryptingWriter {
    socket: TcpStream,
    cipher: Arc<StatelessTransportState>,
    sent: u64,
    encrypted: Vec<u8>,
}

pub(super) struct DecryptingReader {
    socket: BufReader<TcpStream>,
    cipher: Arc<StatelessTransportState>,
    received: u64,
    encrypted: Vec<u8>,
    plain: io::Cursor<Vec<u8>>,
}

/// Fails with `PermissionDenied` if the other side speaks the protocol and has another key.
pub(super) fn authenticate(
    mut socket: TcpStream,
    key: &SharedKey,
    is_initiator: bool,
) -> io::Result<(EncryptingWriter, DecryptingReader)> {
    let builder = PROTOCOL.parse().map(snow::Builder::new).and_then(|builder| builder.psk(0, &key.0));
    let state = builder.and_then(|it| if is_initiator { it.build_initiator() } else { it.build_responder() });
    let (mut state, mut message) = (state.map_err(io::Error::other)?, [0; 2 + 2 * HANDSHAKE_BYTES]);
    let wrong_key = || io::Error::new(io::ErrorKind::PermissionDenied, "it has another secret");
    while !state.is_handshake_finished() {
        if state.is_my_turn() {
            let length = state.write_message(&[], &mut message[2..]).map_err(io::Error::other)?;
            message[..2].copy_from_slice(&(length as u16).to_be_bytes());
            socket.write_all(&message[..2 + length])?;
            continue;
        }
        match read_length(&mut socket)? {
            HANDSHAKE_BYTES => socket.read_exact(&mut message[..HANDSHAKE_BYTES])?,
            0 if is_initiator => return Err(wrong_key()),
            _ => return Err(io::Error::other("it is no process of a Tidewatch cluster")),
        }
        if state.read_message(&message[..HANDSHAKE_BYTES], &mut []).is_err() {
            // An empty reply lets the other side tell a wrong secret from a broken network.
            _ = socket.write_all(&[0; 2]);
            return Err(wrong_key());
        }
    }
    let cipher = Arc::new(state.into_stateless_transport_mode().map_err(io::Error::other)?);
    let reader = DecryptingReader {
        socket: BufReader::new(socket.try_clone()?),
        cipher: Arc::clone(&cipher),
        received: 0,
        encrypted: Vec::new(),
        plain: io::Cursor::default(),
    };
    Ok((EncryptingWriter { socket, cipher, sent: 0, encrypted: Vec::new() }, reader))
}

fn read_length(socket: &mut impl Read) -> io::Result<usize> {
    let mut length = [0; 2];
    socket.read_exact(&mut length).map(|()| u16::from_be_bytes(length).into())
}

impl EncryptingWriter {
    pub(super) fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        bytes.chunks(LONGEST_MESSAGE - TAG_BYTES).try_for_each(|chunk| self.encrypt(chunk))
    }

    /// Sends an empty message, which adds nothing to the stream.
    pub(super) fn heartbeat(&mut self) -> io::Result<()> {
        self.encrypt(&[])
    }

    fn encrypt(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.encrypted.resize(2 + chunk.len() + TAG_BYTES, 0);
        let written = self.cipher.write_message(self.sent, chunk, &mut self.encrypted[2..]);
        let length = written.map_err(io::Error::other)?;
        self.encrypted[..2].copy_from_slice(&(length as u16).to_be_bytes());
        self.sent += 1;
        self.socket.write_all(&self.encrypted)
    }
}

impl Read for DecryptingReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while !into.is_empty() && self.plain.fill_buf()?.is_empty() {
            self.encrypted.resize(read_length(&mut self.socket)?, 0);
            self.socket.read_exact(&mut self.encrypted)?;
            let plain = self.plain.get_mut();
            plain.resize(self.encrypted.len(), 0);
            let opened = self.cipher.read_message(self.received, &self.encrypted, plain);
            plain.truncate(*opened.as_ref().unwrap_or(&0));
            self.plain.set_position(0);
            opened.map_err(|_| io::Error::other("its traffic was altered on the way"))?;
            self.received += 1;
        }
        self.plain.read(into)
    }
}
