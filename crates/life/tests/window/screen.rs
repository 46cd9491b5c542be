//! An X server of the test's own.

use std::ffi::CString;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{num::NonZeroU32, ptr::NonNull};

use winit::raw_window_handle::{
    DisplayHandle, HandleError, HasDisplayHandle, HasWindowHandle, WindowHandle, XcbDisplayHandle,
    XcbWindowHandle,
};
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{
    ClientMessageEvent, ConfigureWindowAux, ConnectionExt, EventMask, ImageFormat, WindowClass,
};
use x11rb::xcb_ffi::XCBConnection;

pub type Rgb = [u8; 3];

/// A child process that does not outlive a failed test.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Screen {
    pub display: String,
    connection: XCBConnection,
    _server: Process,
}

impl Screen {
    pub fn start() -> Arc<Self> {
        let arguments = ["-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1024x768x24"];
        let server = Command::new("Xvfb")
            .args(arguments)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn();
        let (mut server, mut number) = (Process(server.expect("Xvfb is installed")), String::new());
        BufReader::new(server.0.stdout.as_mut().unwrap()).read_line(&mut number).unwrap();
        let display = format!(":{}", number.trim().parse::<u32>().expect("Xvfb starts"));
        let (connection, _) =
            XCBConnection::connect(Some(&CString::new(&*display).unwrap())).unwrap();
        Arc::new(Self { display, connection, _server: server })
    }

    fn root(&self) -> u32 {
        self.connection.setup().roots[0].root
    }

    pub fn open_window(self: &Arc<Self>, [width, height]: [u32; 2]) -> Window {
        let (x, id) = (&self.connection, self.connection.generate_id().unwrap());
        let (width, height, class) = (width as u16, height as u16, WindowClass::INPUT_OUTPUT);
        let attributes = Default::default();
        x.create_window(0, id, self.root(), 0, 0, width, height, 0, class, 0, &attributes).unwrap();
        let window = Window { screen: self.clone(), id };
        window.set_visible(true);
        window
    }

    /// Waits for another program to show a window.
    pub fn find_window(self: &Arc<Self>) -> Window {
        let x = &self.connection;
        let is_shown = |&id: &u32| {
            let attributes = x.get_window_attributes(id).unwrap().reply();
            attributes.is_ok_and(|it| it.map_state == x11rb::protocol::xproto::MapState::VIEWABLE)
        };
        let id = eventually("a window appears", || {
            x.query_tree(self.root()).unwrap().reply().unwrap().children.into_iter().find(is_shown)
        });
        Window { screen: self.clone(), id }
    }
}

#[track_caller]
fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[derive(Clone)]
pub struct Window {
    screen: Arc<Screen>,
    id: u32,
}

impl Window {
    pub fn resize(&self, [width, height]: [u32; 2]) {
        let size = ConfigureWindowAux::new().width(width).height(height);
        self.screen.connection.configure_window(self.id, &size).unwrap().check().unwrap();
    }

    /// A window manager minimises a window by unmapping it.
    pub fn set_visible(&self, visible: bool) {
        let x = &self.screen.connection;
        let request = if visible { x.map_window(self.id) } else { x.unmap_window(self.id) };
        request.unwrap().check().unwrap();
    }

    /// Does what the window's close button does.
    pub fn ask_to_close(&self) {
        let x = &self.screen.connection;
        let atom = |name| x.intern_atom(false, name).unwrap().reply().unwrap().atom;
        let data = [atom(&b"WM_DELETE_WINDOW"[..]), 0, 0, 0, 0];
        let event = ClientMessageEvent::new(32, self.id, atom(b"WM_PROTOCOLS"), data);
        x.send_event(false, self.id, EventMask::NO_EVENT, event).unwrap().check().unwrap();
    }

    /// Waits until a screenshot is `picture`, which has rows of `width`, stretched to `size`.
    #[track_caller]
    pub fn expect(&self, size: [u32; 2], picture: &[Rgb], width: usize) {
        let ([w, h], height) = (size.map(|n| n as usize), picture.len() / width);
        let pixel = |i: usize| picture[i / w * height / h * width + i % w * width / w];
        let expected: Vec<Rgb> = (0..w * h).map(pixel).collect();
        eventually("the window shows the picture", || {
            let x = &self.screen.connection;
            let shot = x.get_image(ImageFormat::Z_PIXMAP, self.id, 0, 0, w as u16, h as u16, !0);
            let data = shot.unwrap().reply().unwrap().data;
            let got = data.chunks(4).map(|bgrx| [bgrx[2], bgrx[1], bgrx[0]]);
            got.eq(expected.iter().copied()).then_some(())
        });
    }
}

impl HasDisplayHandle for Window {
    fn display_handle(&self) -> Result<DisplayHandle<'_>, HandleError> {
        let connection = NonNull::new(self.screen.connection.get_raw_xcb_connection());
        // SAFETY: `self` holds the connection.
        Ok(unsafe { DisplayHandle::borrow_raw(XcbDisplayHandle::new(connection, 0).into()) })
    }
}

impl HasWindowHandle for Window {
    fn window_handle(&self) -> Result<WindowHandle<'_>, HandleError> {
        let handle = XcbWindowHandle::new(NonZeroU32::new(self.id).unwrap());
        // SAFETY: the window lasts as long as the connection.
        Ok(unsafe { WindowHandle::borrow_raw(handle.into()) })
    }
}
