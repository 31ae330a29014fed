//! A real MinIO, which `.ci/run` installs. The store's own suite uses this file too.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

pub const BUCKET: &str = "telemetry";
const USER: &str = "testkey";
const PASSWORD: &str = "testsecret";

pub struct Minio {
    process: Child,
    address: SocketAddr,
    _data: tempfile::TempDir,
}

impl Minio {
    /// With one empty bucket.
    pub fn start() -> Self {
        // It cannot pick a port itself, and another test may take ours first.
        (0..3).find_map(|_| Self::on_a_free_port()).expect("MinIO did not start")
    }

    fn on_a_free_port() -> Option<Self> {
        let data = tempfile::tempdir().unwrap();
        std::fs::create_dir(data.path().join(BUCKET)).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let process = Command::new("minio")
            .args(["server", "--quiet", "--address", &address.to_string()])
            .arg(data.path())
            .envs(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"].map(|it| (it, "off")))
            .envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)])
            .env("HOME", data.path().join(".home"))
            .stdout(Stdio::null())
            .spawn()
            .expect("minio is not installed");
        let mut minio = Self { process, address, _data: data };
        for _ in 0..600 {
            if minio.process.try_wait().unwrap().is_some() {
                break;
            } else if minio.is_ready().unwrap_or(false) {
                return Some(minio);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        None
    }

    fn is_ready(&self) -> std::io::Result<bool> {
        let (mut stream, mut reply) = (TcpStream::connect(self.address)?, String::new());
        stream.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nhost: localhost\r\n\r\n")?;
        stream.read_to_string(&mut reply)?;
        Ok(reply.starts_with("HTTP/1.0 200"))
    }

    pub fn variables(&self) -> Vec<(String, String)> {
        let endpoint = format!("http://{}", self.address);
        let variables = [
            ("AWS_ENDPOINT_URL", endpoint.as_str()),
            ("AWS_ACCESS_KEY_ID", USER),
            ("AWS_SECRET_ACCESS_KEY", PASSWORD),
        ];
        variables.map(|(name, value)| (name.into(), value.into())).into()
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
