//! `drover dashboard` in a lab, and a way to it from the machine's own loopback.

use std::io::{self, BufRead, BufReader};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::thread;

use anyhow::{Context, Result, ensure};

use crate::Lab;

/// It ends when this is dropped.
pub struct Dashboard {
    lab: Lab,
    process: Child,
    url: String,
}

impl Dashboard {
    pub fn start(lab: &Lab, flags: &[&str]) -> Result<Self> {
        let process = lab.drover_command()?.arg("dashboard").args(flags).stdout(Stdio::piped()).spawn()?;
        let mut dashboard = Self { lab: lab.clone(), process, url: String::new() };
        let output = dashboard.process.stdout.take().context("the dashboard has no output")?;
        dashboard.url = BufReader::new(output).lines().next().context("the dashboard did not start")??;
        Ok(dashboard)
    }

    /// Its address in the lab's network.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// A lab has a loopback of its own, which the machine's browser cannot reach. This passes connections on to it
    /// for as long as this process lives, and returns the address to open.
    pub fn relay(&self) -> Result<String> {
        let (inside, path) =
            self.url.trim_start_matches("http://").split_once('/').context("its address has no path")?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}/{path}", listener.local_addr()?);
        let (lab, inside) = (self.lab.clone(), inside.to_owned());
        thread::spawn(move || {
            for browser in listener.incoming().flatten() {
                if let Ok(server) = lab.in_network(|| Ok(TcpStream::connect(&inside)?)) {
                    thread::spawn(move || join(&browser, &server));
                }
            }
        });
        Ok(url)
    }

    pub fn wait(mut self) -> Result<()> {
        let status = self.process.wait()?;
        ensure!(status.success(), "the dashboard ended with {status}");
        Ok(())
    }
}

fn join(one: &TcpStream, other: &TcpStream) {
    // Either side may hang up at any time, which only ends this connection.
    let pass = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::scope(|scope| {
        scope.spawn(|| pass(one, other));
        pass(other, one);
    });
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
