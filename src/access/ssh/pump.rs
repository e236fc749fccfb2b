//! One thread owns an SSH session and moves bytes between its channels and local sockets.
//!
//! libssh2 has one lock per session, so a blocking read on an idle watch would stall every command.
//! Nothing here calls `flush` on a channel: in libssh2 it throws received data away.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::Socket;
use ssh2::{BlockDirections, Channel, ExtendedData, Session};
use tokio::sync::oneshot;

const KEEPALIVE_SECONDS: u32 = 5;
/// libssh2 does not count unanswered keepalives.
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
const OPEN_LIMIT: Duration = Duration::from_secs(15);
const CLOSE_LIMIT: Duration = Duration::from_secs(30);
const CHUNK: usize = 256 << 10;

/// What a channel is for.
#[derive(Clone, PartialEq)]
pub enum Purpose {
    Forward { host: String, port: u16 },
    Exec(String),
}

/// Bytes to send each way as soon as the channel is open.
#[derive(Clone, Default)]
pub struct Preload {
    pub to_local: Vec<u8>,
    pub to_remote: Vec<u8>,
}

/// Why a channel could not be opened.
pub enum OpenError {
    Refused(String),
    /// The session had to be given up for it.
    TimedOut,
    ConnectionLost,
}

struct Request {
    purpose: Purpose,
    socket: Socket,
    preload: Preload,
    opened: oneshot::Sender<Result<(), OpenError>>,
}

/// The handle of a pump. The thread ends when this is dropped, or when the connection dies.
pub struct Link {
    requests: mpsc::Sender<Request>,
    wake: UnixStream,
}

impl Link {
    /// `transport` is a second handle on the session's socket.
    pub fn start(session: Session, transport: Socket) -> io::Result<Self> {
        let ((requests, inbox), (wake, woken)) = (mpsc::channel(), UnixStream::pair()?);
        woken.set_nonblocking(true)?;
        session.set_blocking(false);
        session.set_keepalive(true, KEEPALIVE_SECONDS);
        let waiting = VecDeque::new();
        let buffer = vec![0; CHUNK];
        let pump = Pump {
            bridges: Vec::new(),
            closing: Vec::new(),
            opening: None,
            session,
            transport,
            inbox,
            woken,
            waiting,
            buffer,
            heard: Instant::now(),
        };
        std::thread::Builder::new().name("ssh".into()).spawn(move || pump.run())?;
        Ok(Self { requests, wake })
    }

    /// Opens a channel and joins it to `socket`.
    pub async fn attach(&self, purpose: Purpose, socket: Socket, preload: Preload) -> Result<(), OpenError> {
        let (opened, outcome) = oneshot::channel();
        let is_sent = socket.set_nonblocking(true).is_ok()
            && self.requests.send(Request { purpose, socket, preload, opened }).is_ok();
        if !is_sent || (&self.wake).write(&[0]).is_err() {
            return Err(OpenError::ConnectionLost);
        }
        outcome.await.unwrap_or(Err(OpenError::ConnectionLost))
    }
}

struct Bridge {
    channel: Channel,
    socket: Socket,
    pending: Preload,
}

struct Pump {
    bridges: Vec<Bridge>,
    closing: Vec<(Channel, Instant)>,
    /// When the first waiting request was taken up, and its channel if only the command is left to start.
    opening: Option<(Instant, Option<Channel>)>,
    session: Session,
    transport: Socket,
    inbox: mpsc::Receiver<Request>,
    woken: UnixStream,
    /// libssh2 opens one channel at a time.
    waiting: VecDeque<Request>,
    buffer: Vec<u8>,
    heard: Instant,
}

fn would_block(error: &ssh2::Error) -> bool {
    error.code() == ssh2::ErrorCode::Session(-37)
}

/// `None` where the call would block.
fn attempt(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        other => other.map(Some),
    }
}

impl Pump {
    fn run(mut self) {
        let mut is_hung_up = false;
        loop {
            if self.is_idle() {
                self.heard = Instant::now();
            }
            self.waiting.extend(self.inbox.try_iter());
            let Ok(opened) = self.open_next() else { break };
            let moved = self.move_bytes() || opened;
            if moved {
                continue;
            }
            if is_hung_up || self.heard.elapsed() > SILENCE_LIMIT {
                break;
            }
            match self.wait() {
                Ok(hung_up) => is_hung_up = hung_up,
                Err(_) => break,
            }
        }
        self.transport.shutdown(Shutdown::Both).ok();
        for bridge in self.bridges.iter() {
            drop(bridge.socket.shutdown(Shutdown::Both));
        }
    }

    fn is_idle(&self) -> bool {
        self.bridges.is_empty() && self.waiting.is_empty() && self.closing.is_empty()
    }

    /// Returns whether a request was answered. An error means that the session cannot be used any more.
    fn open_next(&mut self) -> io::Result<bool> {
        let Some(request) = self.waiting.front() else { return Ok(false) };
        let (since, half_open) = self.opening.get_or_insert_with(|| (Instant::now(), None));
        let outcome = match &request.purpose {
            Purpose::Forward { host, port } => self.session.channel_direct_tcpip(host, *port, None),
            Purpose::Exec(command) => half_open.take().map_or_else(|| self.session.channel_session(), Ok).and_then(
                |mut channel| match channel
                    .handle_extended_data(ExtendedData::Merge)
                    .and_then(|()| channel.exec(command))
                {
                    Ok(()) => Ok(channel),
                    Err(error) => {
                        *half_open = Some(channel);
                        Err(error)
                    }
                },
            ),
        };
        if outcome.as_ref().is_err_and(would_block) {
            if since.elapsed() <= OPEN_LIMIT {
                return Ok(false);
            }
            // An open cannot be called off, and would hold up all others.
            self.waiting.pop_front().map(|request| request.opened.send(Err(OpenError::TimedOut)));
            return Err(ErrorKind::TimedOut.into());
        }
        self.opening = None;
        let Some(Request { socket, preload, opened, .. }) = self.waiting.pop_front() else { return Ok(false) };
        match outcome {
            Ok(channel) => {
                self.bridges.push(Bridge { channel, socket, pending: preload });
                opened.send(Ok(())).ok();
            }
            // "Channel failure" and "request denied": the server answered, and said no.
            Err(error)
                if matches!(error.code(), ssh2::ErrorCode::Session(-21 | -22))
                    && self.transport.take_error()?.is_none() =>
            {
                opened.send(Err(OpenError::Refused(error.message().to_owned()))).ok();
            }
            Err(error) => return Err(error.into()),
        }
        Ok(true)
    }

    fn move_bytes(&mut self) -> bool {
        let mut moved = false;
        let mut index = 0;
        while let Some(bridge) = self.bridges.get_mut(index) {
            match bridge.step(&mut self.buffer, &mut self.heard) {
                Ok(stepped) => (moved, index) = (moved || stepped, index + 1),
                Err(_) => {
                    let Bridge { channel, socket, .. } = self.bridges.swap_remove(index);
                    socket.shutdown(Shutdown::Both).ok();
                    self.closing.push((channel, Instant::now()));
                }
            }
        }
        self.closing.retain_mut(|(channel, since)| {
            channel.close().is_err_and(|error| would_block(&error)) && since.elapsed() < CLOSE_LIMIT
        });
        // Reading one channel can take in data for another, which no poll would report.
        moved
            || self.bridges.iter().any(|bridge| {
                bridge.pending.to_local.is_empty()
                    && (bridge.channel.read_window().available > 0 || bridge.channel.eof())
            })
    }

    /// Sleeps until there is something to do. Returns whether the other side has hung up.
    fn wait(&mut self) -> io::Result<bool> {
        let is_sending = matches!(self.session.block_directions(), BlockDirections::Outbound | BlockDirections::Both);
        if !is_sending && !self.is_idle() {
            self.session.keepalive_send().ok();
        }
        let flag = |wanted: bool, flag| if wanted { flag } else { PollFlags::empty() };
        let transport = PollFlags::RDHUP | flag(!self.is_idle(), PollFlags::IN) | flag(is_sending, PollFlags::OUT);
        let mut sockets = vec![PollFd::new(&self.transport, transport), PollFd::new(&self.woken, PollFlags::IN)];
        for Bridge { socket, pending, .. } in &self.bridges {
            let wanted =
                flag(pending.to_remote.is_empty(), PollFlags::IN) | flag(!pending.to_local.is_empty(), PollFlags::OUT);
            sockets.extend((!wanted.is_empty()).then(|| PollFd::new(socket, wanted)));
        }
        // The answer to an open, or more window for a write, may have been taken in by a read already.
        let awaits_answer =
            !self.waiting.is_empty() || self.bridges.iter().any(|bridge| !bridge.pending.to_remote.is_empty());
        let timeout =
            if awaits_answer { Timespec { tv_sec: 0, tv_nsec: 2_000_000 } } else { Timespec { tv_sec: 1, tv_nsec: 0 } };
        rustix::io::retry_on_intr(|| poll(&mut sockets, Some(&timeout)))?;
        let transport = sockets[0].revents();
        let is_woken = !sockets[1].revents().is_empty();
        if transport.contains(PollFlags::IN) {
            self.heard = Instant::now();
        }
        if is_woken && attempt(self.woken.read(&mut [0; 256]))? == Some(0) {
            return Err(ErrorKind::BrokenPipe.into());
        }
        Ok(transport.intersects(PollFlags::RDHUP | PollFlags::HUP | PollFlags::ERR))
    }
}

impl Bridge {
    /// Moves what can be moved without waiting. An error means that either end has closed.
    fn step(&mut self, buffer: &mut [u8], heard: &mut Instant) -> io::Result<bool> {
        let (Preload { to_local, to_remote }, mut moved) = (&mut self.pending, 0);
        if to_remote.is_empty() {
            match attempt(self.socket.read(buffer))? {
                Some(0) => return Err(ErrorKind::UnexpectedEof.into()),
                count => to_remote.extend_from_slice(&buffer[..count.unwrap_or(0)]),
            }
        }
        if !to_remote.is_empty() {
            moved += to_remote.drain(..attempt(self.channel.write(to_remote))?.unwrap_or(0)).len();
        }
        // A read of nothing still makes libssh2 take in what has arrived, keepalive answers included.
        let room = if to_local.is_empty() { buffer.len() } else { 0 };
        let count = attempt(self.channel.read(&mut buffer[..room]))?.unwrap_or(0);
        if count > 0 {
            *heard = Instant::now();
            to_local.extend_from_slice(&buffer[..count]);
        }
        if !to_local.is_empty() {
            moved += to_local.drain(..attempt(self.socket.write(to_local))?.unwrap_or(0)).len();
        } else if self.channel.eof() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(moved > 0)
    }
}
