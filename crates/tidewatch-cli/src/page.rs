//! `--ui`.

use std::net::{Ipv4Addr, SocketAddr};

use tidewatch::observe::Observer;
use tidewatch_monitor::Error;
use tidewatch_ui::{Access, Ui};

pub fn serve(address: &str, observer: &Observer) -> Result<Ui, Error> {
    Ui::serve(address, observer, Access::from_environment())
        .map_err(|cause| Error::Usage(format!("--ui: {cause}")))
}

/// From this machine.
pub fn reached_at(ui: &Ui) -> String {
    let address = ui.address();
    if address.ip().is_unspecified() {
        SocketAddr::from((Ipv4Addr::LOCALHOST, address.port()))
    } else {
        address
    }
    .to_string()
}
