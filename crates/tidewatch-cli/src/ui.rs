//! The web page that `--ui` serves.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use tidewatch::checkpoint::SavedState;
use tidewatch::observe::{Observer, OperatorKind, OperatorStatus};
use tidewatch_monitor::{CaseList, CaseQuery, Error, JobSpec};
use tidewatch_ui::{Access, Expected, NoCases, Ui};

use crate::output::Output;

/// The operators that the page shows until the job has started, which may take long if a server is unreachable.
pub fn expected(spec: &JobSpec, outputs: &[Output]) -> Expected {
    let mut operators = spec.idle_operators();
    operators.extend(outputs.iter().map(|output| OperatorStatus::idle(&output.id(), OperatorKind::Sink)));
    Expected { checkpoints: spec.state.is_some(), operators }
}

pub fn serve(address: &str, observer: &Observer, expected: Expected) -> Result<Ui, Error> {
    Ui::serve_expecting(address, observer, Access::from_environment(), expected)
        .map_err(|cause| Error::Usage(format!("--ui: {cause}")))
}

/// Adds the list of cases, which is read from the job's `state` folder.
pub fn with_cases(ui: Ui, state: Option<PathBuf>) -> Ui {
    let unavailable = |why: &str| NoCases::Unavailable(why.to_owned());
    ui.with_cases(move |parameters| {
        let query =
            CaseQuery::from_parameters(parameters).map_err(|it| NoCases::WrongQuery(it.to_string()))?;
        let folder = state
            .as_ref()
            .ok_or_else(|| unavailable("The job lists its cases only if it has a state folder."))?;
        let page =
            CaseList::open(folder).and_then(|list| list.page(&query)).map_err(|error| match error {
                _ if !SavedState::exists_at(folder) => unavailable("The job has taken no checkpoint yet."),
                Error::Usage(why) => NoCases::WrongQuery(why),
                error => NoCases::Failed(error.to_string()),
            })?;
        serde_json::to_string(&page).map_err(|error| NoCases::Failed(error.to_string()))
    })
}

/// The address at which this machine reaches the page.
pub fn local_address(ui: &Ui) -> String {
    let mut address = ui.address();
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address.to_string()
}
