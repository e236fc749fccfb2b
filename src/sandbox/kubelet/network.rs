//! Sockets in a program's own network, which has nothing but loopback.
//!
//! A socket stays in the network in which it was made. So a child process enters that network, makes one and hands it
//! over: a process with threads may not enter.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socket_with,
};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// The network of a jailed program.
pub struct Network {
    user_namespace: File,
    namespace: File,
}

impl Network {
    /// That of the process `pid`.
    pub fn of(pid: i32) -> io::Result<Arc<Self>> {
        let open = |kind| File::open(format!("/proc/{pid}/ns/{kind}"));
        Ok(Arc::new(Self { user_namespace: open("user")?, namespace: open("net")? }))
    }

    /// A connection to a port of the program's.
    pub async fn connect(self: &Arc<Self>, port: u16) -> io::Result<TcpStream> {
        self.socket().await?.connect((Ipv4Addr::LOCALHOST, port).into()).await
    }

    /// A port for the program to connect to.
    pub async fn listen(self: &Arc<Self>, port: u16) -> io::Result<TcpListener> {
        let socket = self.socket().await?;
        // Loopback may not have its address yet.
        socket.bind((Ipv4Addr::UNSPECIFIED, port).into())?;
        socket.listen(128)
    }

    async fn socket(self: &Arc<Self>) -> io::Result<TcpSocket> {
        let network = self.clone();
        let made = tokio::task::spawn_blocking(|| network.make_socket()).await??;
        Ok(TcpSocket::from_std_stream(made.into()))
    }

    fn make_socket(self: Arc<Self>) -> io::Result<OwnedFd> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut child = Command::new("true");
        // SAFETY: `enter_and_send` makes system calls only. It takes no lock and allocates nothing.
        unsafe { child.pre_exec(move || self.enter_and_send(&theirs)) };
        child.status()?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut received = RecvAncillaryBuffer::new(&mut space);
        recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut received, RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT)?;
        let socket = received.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
            _ => None,
        });
        socket.ok_or_else(|| io::Error::other("no socket came from the program's network"))
    }

    fn enter_and_send(&self, parent: &UnixStream) -> io::Result<()> {
        move_into_link_name_space(self.user_namespace.as_fd(), Some(LinkNameSpaceType::User))?;
        move_into_link_name_space(self.namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
        let socket = socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::NONBLOCK, None)?;
        let sockets = [socket.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut message = SendAncillaryBuffer::new(&mut space);
        message.push(SendAncillaryMessage::ScmRights(&sockets));
        sendmsg(parent, &[IoSlice::new(&[0])], &mut message, SendFlags::empty())?;
        Ok(())
    }
}
