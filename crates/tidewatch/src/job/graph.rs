//! The nodes that a job has been given so far, and the checks that they make a whole job.

use crate::api::function::SideOutputSpec;
use crate::error::{Error, Result};
use crate::worker::{Node, Port, Role, Task, TaskContext};

#[derive(Default)]
pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    /// The nodes that run a user's function, and so may write to a side output.
    pub(super) functions: Vec<usize>,
    side_outputs: Vec<String>,
    first_error: Option<Error>,
}

impl Graph {
    pub(super) fn fail(&mut self, error: Error) {
        self.first_error.get_or_insert(error);
    }

    /// Adds a node and returns its main output.
    pub(super) fn add<T: Task + 'static>(
        &mut self,
        id: &str,
        role: Role,
        inputs: Vec<Port>,
        open: impl Fn(&TaskContext) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Port {
        if self.nodes.iter().any(|node| node.id == id) {
            self.fail(Error::new(format!("the id `{id}` is used twice")));
        }
        let open = Box::new(move |context: &TaskContext| Ok(Box::new(open(context)?) as Box<dyn Task>));
        let (id, sides) = (id.to_owned(), Vec::new());
        self.nodes.push(Node {
            id,
            role,
            inputs,
            sides,
            open,
            open_publisher: None,
            source: None,
            state_types: None,
        });
        Port { node: self.nodes.len() - 1, index: 0 }
    }

    /// An id for a step that the user doesn't name, such as `map 2 after orders`.
    pub(super) fn generated_id(&self, kind: &str, input: Port) -> String {
        let upstream = &self.nodes[input.node].id;
        let named = upstream.split_once(" after ").map_or(upstream.as_str(), |(_, named)| named);
        let mut ids = (1..).map(|nth| match nth {
            1 => format!("{kind} after {named}"),
            _ => format!("{kind} {nth} after {named}"),
        });
        ids.find(|id| self.nodes.iter().all(|node| node.id != *id)).unwrap_or_default()
    }

    pub(super) fn declare_side_output(&mut self, name: &str) {
        if self.side_outputs.iter().any(|known| known == name) {
            self.fail(Error::new(format!("the side output name `{name}` is used twice")));
        }
        self.side_outputs.push(name.to_owned());
    }

    pub(super) fn attach_side_output(&mut self, node: usize, side: SideOutputSpec) -> Port {
        let (id, name) = (self.nodes[node].id.clone(), &side.name);
        if !self.functions.contains(&node) {
            let advice = "call `side_output` on the stream that `process` returns";
            self.fail(Error::new(format!("`{id}` has no side output `{name}`: {advice}")));
        } else if self.nodes[node].sides.iter().any(|other| other.name == *name) {
            let advice = "`fork` it instead";
            self.fail(Error::new(format!("the side output `{name}` of `{id}` is read twice; {advice}")));
        }
        self.add_port(node, side)
    }

    pub(super) fn add_port(&mut self, node: usize, side: SideOutputSpec) -> Port {
        self.nodes[node].sides.push(side);
        Port { node, index: self.nodes[node].sides.len() }
    }

    pub(super) fn finish(self) -> Result<Vec<Node>, Error> {
        if let Some(error) = self.first_error {
            return Err(error);
        }
        if self.nodes.is_empty() {
            return Err(Error::new("the job has no source"));
        }
        let attached =
            |name: &str| self.nodes.iter().flat_map(|node| &node.sides).any(|side| side.name == name);
        if let Some(name) = self.side_outputs.iter().find(|name| !attached(name)) {
            return Err(Error::new(format!(
                "nobody reads the side output `{name}`: call `side_output` on its function's stream, \
                 then give the result a sink or `discard` it"
            )));
        }
        for (index, node) in self.nodes.iter().enumerate() {
            let is_read =
                |port| self.nodes.iter().any(|next| next.inputs.contains(&Port { node: index, index: port }));
            if let Some(port) = (0..node.ports()).find(|&port| !is_read(port)) {
                let output = match port.checked_sub(1) {
                    Some(side) => format!("the side output `{}`", node.sides[side].name),
                    None => "the output".to_owned(),
                };
                let advice = "give it a sink or `discard` it";
                return Err(Error::new(format!("nobody reads {output} of `{}`: {advice}", node.id)));
            }
        }
        Ok(self.nodes)
    }
}
