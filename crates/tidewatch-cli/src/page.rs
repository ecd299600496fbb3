//! `--ui`.

use std::net::{Ipv4Addr, SocketAddr};

use tidewatch::observe::{Observer, OperatorKind, OperatorStatus};
use tidewatch_monitor::{Error, Options};
use tidewatch_ui::{Access, Expected, Ui};

use crate::output::Output;

/// A monitor's operators. It may wait long for a server before it has built them.
pub fn expected(options: &Options, outputs: &[Output]) -> Expected {
    let mut operators = options.idle_operators();
    operators.extend(outputs.iter().map(|output| OperatorStatus::idle(&output.id(), OperatorKind::Sink)));
    Expected { checkpoints: options.state.is_some(), operators }
}

pub fn serve(address: &str, observer: &Observer, expected: Expected) -> Result<Ui, Error> {
    Ui::serve_expecting(address, observer, Access::from_environment(), expected)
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
