//! The desktop tools, on displays, buses and daemons that each test starts for itself.

mod confinement;
mod stand_ins;
mod stories;

use std::fs;
use std::io::{BufRead, BufReader, Cursor};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Pid, Signal, kill_process};

use crate::harness::*;

const SERVE: [&str; 5] = ["serve", "--enable", "screen,notify,input,exec", "--allow-exec", "*"];
const RED: [u8; 3] = [255, 0, 0];

struct Desktop {
    world: World,
    /// Its `XDG_RUNTIME_DIR`.
    run: PathBuf,
    variables: Vec<(&'static str, String)>,
    daemons: Vec<Child>,
}

impl Desktop {
    /// With no display yet.
    fn bare() -> Desktop {
        let world = World::with_account();
        world.sh("mkdir -m 700 ../run ../stand-ins");
        let run = world.dir.join("run");
        Desktop { variables: vec![("XDG_RUNTIME_DIR", run.display().to_string())], world, run, daemons: Vec::new() }
    }

    /// Xvfb, which demands a cookie, and openbox.
    fn x11(size: &str) -> Desktop {
        let mut desktop = Desktop::bare();
        if fs::create_dir("/tmp/.X11-unix").is_ok() {
            fs::set_permissions("/tmp/.X11-unix", fs::Permissions::from_mode(0o1777)).unwrap();
        }
        let cookie = b"\xff\xff\0\0\0\0\0\x12MIT-MAGIC-COOKIE-1\0\x100123456789abcdef";
        desktop.world.write(desktop.world.home.join(".Xauthority"), cookie);
        let number = desktop
            .first_line(&format!("Xvfb -displayfd 1 -noreset -nolisten tcp -auth ~/.Xauthority -screen 0 {size}x24"));
        desktop.variables.push(("DISPLAY", format!(":{number}")));
        desktop.start("openbox --startup 'touch ../managed'");
        // It finishes starting only when some event wakes it.
        eventually("openbox runs", || desktop.sh("xprop -root -f WAKE 8s -set WAKE 1; ls ..").contains("managed"));
        desktop
    }

    fn sway(size: &str) -> Desktop {
        let mut desktop = Desktop::bare();
        let config = format!(
            "xwayland disable\nswaybg_command -\nfocus_follows_mouse no\noutput * resolution {size}\n\
             for_window [title=\".*\"] floating enable\n"
        );
        desktop.world.write("../sway.conf", config);
        desktop.start("env WLR_BACKENDS=headless WLR_RENDERER=pixman WLR_LIBINPUT_NO_DEVICES=1 sway -c ../sway.conf");
        for (variable, start) in [("WAYLAND_DISPLAY", "wayland-"), ("SWAYSOCK", "sway-ipc")] {
            let socket = || {
                let sockets = fs::read_dir(&desktop.run)
                    .unwrap()
                    .flatten()
                    .filter(|entry| entry.file_type().unwrap().is_socket());
                sockets.into_iter().find(|entry| entry.file_name().to_string_lossy().starts_with(start))
            };
            eventually("sway listens", || socket().is_some());
            let path = socket().unwrap().path().display().to_string();
            desktop.variables.push((variable, path));
        }
        // A real seat has a keyboard before any window opens.
        desktop.start("wtype -s 600000");
        eventually("the seat has a keyboard", || desktop.sh("swaymsg -t get_inputs").contains("keyboard"));
        desktop
    }

    /// A bus that can start no service.
    fn with_bus(mut self) -> Desktop {
        let config = format!(
            "<busconfig><type>session</type><listen>unix:path={}/bus</listen><policy context='default'>\
             <allow send_destination='*'/><allow receive_sender='*'/><allow own='*'/></policy></busconfig>",
            self.run.display()
        );
        self.world.write("../bus.conf", config);
        let address = self.first_line("dbus-daemon --nofork --print-address --config-file ../bus.conf");
        self.variables.push(("DBUS_SESSION_BUS_ADDRESS", address));
        self
    }

    fn is_x11(&self) -> bool {
        self.variables.iter().any(|(name, _)| *name == "DISPLAY")
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = self.world.program(program);
        command.envs(self.variables.iter().cloned());
        command
    }

    fn start(&mut self, line: &str) {
        let mut command = self.command("sh");
        command.args(["-c", &format!("exec {line}")]).stdout(Stdio::piped()).stderr(Stdio::null());
        self.daemons.push(command.spawn().unwrap());
    }

    fn first_line(&mut self, line: &str) -> String {
        self.start(line);
        let output = self.daemons.last_mut().unwrap().stdout.as_mut().unwrap();
        BufReader::new(output).lines().next().unwrap_or_else(|| panic!("`{line}` did not start")).unwrap()
    }

    /// What a script prints, whether it succeeds or not.
    fn sh(&self, script: &str) -> String {
        Ran::of(self.command("sh").args(["-c", script])).out
    }

    fn bulkhead(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.command(&self.world.binary).args(arguments))
    }

    fn unlocked(&self, command: &mut Command) -> Client {
        let client = Client::start(command.args(SERVE)).initialized();
        self.bulkhead(&["unlock", "--all"]).ok();
        client
    }

    fn serve(&self) -> Client {
        self.unlocked(&mut self.command(&self.world.binary))
    }

    /// A server that finds these shell scripts in `/usr/local/bin`, and none of the `hidden` programs.
    fn serve_with(&self, scripts: &[(&str, &str)], hidden: &str) -> Option<Client> {
        if !is_root() || Ran::of(Command::new("unshare").args(["--mount", "true"])).code != Some(0) {
            skip("it needs root, and a mount namespace");
            return None;
        }
        for (name, script) in scripts {
            let path = self.world.write(format!("../stand-ins/{name}"), script);
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let user = self.world.ws.metadata().unwrap().uid();
        let setup = format!(
            r#"mount --bind ../stand-ins /usr/local/bin
               for name in {hidden}; do [ ! -e /usr/bin/$name ] || mount --bind /dev/null /usr/bin/$name; done
               exec setpriv --reuid {user} --regid {user} --clear-groups "$0" "$@""#
        );
        Some(self.unlocked(
            self.command("unshare").uid(0).gid(0).args(["--mount", "sh", "-ec", &setup]).arg(&self.world.binary),
        ))
    }

    /// Opens a red terminal, which puts all that it gets, clicks too, into the file `title`. Returns its id.
    fn terminal(&mut self, client: &mut Client, title: &str) -> String {
        let script = format!(r#"sh -c 'stty raw -echo; printf "\033[?1000h\033[?1006h"; exec cat > {title}'"#);
        self.start(&match self.is_x11() {
            true => format!("xterm -u8 -bw 0 -bg red -T {title} -e {script}"),
            false => format!("foot -o colors.background=ff0000 -T {title} {script}"),
        });
        eventually("the terminal reads", || self.world.exists(title));
        window(client, title)
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        for mut daemon in self.daemons.drain(..).rev() {
            let _ = kill_process(Pid::from_child(&daemon), Signal::TERM);
            let _ = daemon.wait();
        }
    }
}

/// Waits for the window whose line has `title`, and returns its id.
fn window(client: &mut Client, title: &str) -> String {
    let mut id = None;
    eventually("the window is listed", || {
        let listed = client.call("list_windows", json!({})).ok();
        id = listed.lines().find(|line| line.contains(title)).map(|line| line.split(' ').next().unwrap().to_owned());
        id.is_some()
    });
    id.unwrap()
}

struct Picture {
    size: (u32, u32),
    pixels: Vec<u8>,
}

impl Picture {
    fn of(answer: &Answer) -> Picture {
        answer.ok();
        let image = &answer.0["content"][1];
        assert_eq!(image["mimeType"], "image/png");
        let png = BASE64_STANDARD.decode(image["data"].as_str().unwrap()).unwrap();
        let mut reader = png::Decoder::new(Cursor::new(png)).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        reader.next_frame(&mut pixels).unwrap();
        Picture { size: reader.info().size(), pixels }
    }

    fn at(&self, x: u32, y: u32) -> &[u8] {
        let channels = self.pixels.len() / (self.size.0 * self.size.1) as usize;
        &self.pixels[(y * self.size.0 + x) as usize * channels..][..3]
    }
}
