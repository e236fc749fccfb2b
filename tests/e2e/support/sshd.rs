//! A real sshd on loopback. nss_wrapper gives it users, homes and host names of its own, without root.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use operator_e2e::internal::Tethered;
use tempfile::TempDir;

use super::binary::Desk;
use super::cluster::TestCluster;
use super::{free_port, output_of, until};

pub const PASSWORD: &str = "lab-password-1";
/// `PASSWORD`, by SHA-256 crypt.
const PASSWORD_HASH: &str = "$5$sandbox$i.tf2WyMUT0p12jKfGNVrO/zFXDuv2RJpIMtE41KXQ1";

pub struct Sshd {
    process: Option<Tethered>,
    folder: TempDir,
    pub port: u16,
}

/// Makes a key pair, and returns the public key.
pub fn new_key(path: &Path, passphrase: &str) -> String {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    output_of(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", passphrase, "-f"]).arg(path));
    fs::read_to_string(format!("{}.pub", path.display())).unwrap()
}

impl Sshd {
    /// It has the users `kni` and `core`, and alone resolves `api.sandbox.invalid`, to `api_address`.
    pub fn start(api_address: &str) -> Self {
        let mut sshd = Self { process: None, folder: TempDir::new().unwrap(), port: 0 };
        let folder = sshd.folder.path().display();
        let uid = rustix::process::getuid().as_raw();
        let gid = rustix::process::getgid().as_raw();
        let user = |name: &str| format!("{name}:{PASSWORD_HASH}:{uid}:{gid}::{folder}/{name}:/bin/sh\n");
        sshd.write("passwd", &(user("kni") + &user("core") + "sshd:*:65534:65534::/run/sshd:/bin/false\n"));
        sshd.write("group", &format!("lab:x:{gid}:\n"));
        sshd.write("hosts", &format!("{api_address} api.sandbox.invalid\n127.0.0.1 inner.sandbox.invalid\n"));
        sshd.write("core/.ssh/authorized_keys", "");
        // A test that reached for the real one could reboot this machine.
        sshd.write("bin/sudo", "#!/bin/sh\n[ \"$*\" = '-n true' ]\n");
        fs::set_permissions(sshd.path("bin/sudo"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        new_key(&sshd.path("host_key"), "");
        while sshd.process.is_none() {
            sshd.port = free_port();
            sshd.try_to_listen();
        }
        sshd
    }

    fn try_to_listen(&mut self) {
        let folder = self.folder.path().display().to_string();
        let wrapped =
            format!("LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD={folder}/passwd NSS_WRAPPER_GROUP={folder}/group");
        let config = format!(
            "Port {}\nListenAddress 127.0.0.1\nListenAddress ::1\nHostKey {folder}/host_key\nPidFile {folder}/pid\nStrictModes no\nUsePAM no\n\
             PermitRootLogin yes\nSetEnv {wrapped} PATH={folder}/bin:/usr/bin:/bin\n",
            self.port
        );
        self.write("sshd_config", &config);
        fs::remove_file(self.path("pid")).ok();
        let arguments =
            format!("{wrapped} NSS_WRAPPER_HOSTS={folder}/hosts /usr/sbin/sshd -D -e -f {folder}/sshd_config");
        let mut process =
            Tethered::spawn(Path::new("env"), &arguments.split(' ').collect::<Vec<_>>(), self.folder.path(), "log")
                .unwrap();
        until("sshd", || (self.path("pid").exists() || process.has_exited()).then_some(()));
        assert!(!process.has_exited(), "sshd did not start: {}", self.read("log"));
        self.process = TcpStream::connect(("127.0.0.1", self.port)).is_ok().then_some(process);
    }

    /// Kills the server and its connections, which run in sessions of their own.
    pub fn kill(&mut self) {
        let mut family = vec![self.read("pid").trim().to_owned()];
        for index in 0..64 {
            let Some(pid) = family.get(index) else { break };
            let children = Command::new("pgrep").args(["-P", pid, "sshd"]).output().unwrap().stdout;
            family.extend(String::from_utf8(children).unwrap().lines().map(str::to_owned));
        }
        Command::new("kill").arg("-KILL").args(family).output().unwrap();
        self.process = None;
    }

    pub fn revive(&mut self) {
        self.try_to_listen();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap())
            .and_then(|()| fs::write(self.path(name), content))
            .unwrap();
    }

    pub fn authorize(&self, user: &str, public_key: &str) {
        let file = format!("{user}/.ssh/authorized_keys");
        self.write(&file, &(self.read(&file) + public_key));
    }

    pub fn known_hosts_line(&self, host: &str) -> String {
        format!("[{host}]:{} {}", self.port, self.read("host_key.pub"))
    }

    /// Gives the user at `desk` a key for `kni`, and the host's key.
    pub fn admit(&self, desk: &Desk) {
        let key = desk.path(".ssh/id_ed25519");
        self.authorize(
            "kni",
            &fs::read_to_string(desk.path(".ssh/id_ed25519.pub")).unwrap_or_else(|_| new_key(&key, "")),
        );
        let known = fs::read_to_string(desk.path(".ssh/known_hosts")).unwrap_or_default();
        desk.write(
            ".ssh/known_hosts",
            known + &["127.0.0.1", "::1", "inner.sandbox.invalid"].map(|host| self.known_hosts_line(host)).concat(),
        );
    }

    /// Leaves the kubeconfig where an installer would, with a name that only this host resolves.
    pub fn serve(&self, cluster: &TestCluster, port: u16) {
        self.write(
            "kni/clusterconfigs/auth/kubeconfig",
            &cluster.kubeconfig_for(&format!("https://api.sandbox.invalid:{port}")).to_string(),
        );
    }

    /// A lab host for `cluster` that the user at `desk` can log in to.
    pub fn for_lab(cluster: &TestCluster, desk: &Desk) -> Self {
        let sshd = Self::start("127.0.0.1");
        sshd.serve(cluster, cluster.port());
        sshd.admit(desk);
        sshd
    }

    pub fn destination(&self) -> String {
        format!("kni@127.0.0.1:{}", self.port)
    }
}
