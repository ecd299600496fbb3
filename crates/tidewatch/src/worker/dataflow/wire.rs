//! The messages that timely carries between workers, and the rule by which it routes them.

use std::io::Write;
use std::rc::Rc;

use timely::Accountable;
use timely::bytes::arc::Bytes;
use timely::communication::{Bytesable, Pull, Push};
use timely::dataflow::channels::pact::{DistributorPact, ParallelizationContract, Pipeline};
use timely::dataflow::channels::pushers::exchange::Distributor;
use timely::dataflow::channels::{ContainerBytes, Message};
use timely::logging::TimelyLogger;
use timely::progress::Stamp;
use timely::worker::Worker;

use crate::codec;
use crate::worker::batch::Batch;
use crate::worker::messages::WorkerMessage;

/// A batch with its sender, since a timely input doesn't say where a message came from.
#[derive(Default)]
pub(super) struct Envelope {
    /// The sending worker.
    pub(super) from: usize,
    /// The receiving thread, as timely numbers them.
    pub(super) to: usize,
    pub(super) batch: Option<Batch>,
}

impl Accountable for Envelope {
    fn record_count(&self) -> i64 {
        i64::from(self.batch.is_some())
    }
}

impl Envelope {
    /// Routers encode every batch that may leave the process. Any other would arrive empty, and fail to decode.
    fn encoded(&self) -> &[u8] {
        match &self.batch {
            Some(Batch::Encoded(bytes)) => bytes,
            _ => &[],
        }
    }
}

const SENDER_BYTES: usize = size_of::<u64>();

impl ContainerBytes for Envelope {
    fn from_bytes(bytes: Bytes) -> Self {
        let (from, encoded) = bytes.split_first_chunk().unwrap_or((&[0; SENDER_BYTES], &[]));
        let batch = Some(Batch::Encoded(encoded.to_vec()));
        Self { from: u64::from_le_bytes(*from) as usize, to: 0, batch }
    }

    fn length_in_bytes(&self) -> usize {
        padded(SENDER_BYTES + self.encoded().len())
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        write_padded(writer, &[&(self.from as u64).to_le_bytes(), self.encoded()]);
    }
}

/// A [`WorkerMessage`] on the wire. It is `None` if it could not be decoded, which timely has no way to report.
pub(super) struct ControlMessage(pub(super) Option<WorkerMessage>);

impl ControlMessage {
    fn encoded(&self) -> Vec<u8> {
        codec::encode(&self.0).unwrap_or_default()
    }
}

impl Bytesable for ControlMessage {
    fn from_bytes(bytes: Bytes) -> Self {
        Self(codec::decode(&bytes).unwrap_or(None))
    }

    fn length_in_bytes(&self) -> usize {
        padded(self.encoded().len())
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        write_padded(writer, &[&self.encoded()]);
    }
}

/// Timely keeps its messages 8-byte aligned. The codec stops at a value's end, so it ignores the padding.
fn padded(length: usize) -> usize {
    length.next_multiple_of(8)
}

fn write_padded(writer: &mut impl Write, parts: &[&[u8]]) {
    let length = parts.iter().map(|part| part.len()).sum();
    for part in parts.iter().chain([&&[0; 8][..padded(length) - length]]) {
        writer.write_all(part).expect("timely reserves `length_in_bytes` before it calls `into_bytes`");
    }
}

/// Timely's contract for an edge between two nodes: `exchanged` across workers, or local to each.
pub(super) struct Pact {
    pub(super) exchanged: bool,
}

impl ParallelizationContract<u64, Envelope> for Pact {
    type Pusher = Box<dyn Push<Message<u64, Envelope>>>;
    type Puller = Box<dyn Pull<Message<u64, Envelope>>>;

    fn connect(
        self,
        worker: &Worker,
        identifier: usize,
        address: Rc<[usize]>,
        logging: Option<TimelyLogger>,
    ) -> (Self::Pusher, Self::Puller) {
        if self.exchanged {
            let (pusher, puller) =
                DistributorPact(|_| ByReceiver).connect(worker, identifier, address, logging);
            (Box::new(pusher), Box::new(puller))
        } else {
            let (pusher, puller) = Pipeline.connect(worker, identifier, address, logging);
            (Box::new(pusher), Box::new(puller))
        }
    }
}

/// Sends each envelope to the thread that it names.
struct ByReceiver;

impl Distributor<Envelope> for ByReceiver {
    fn partition<T: Clone, P: Push<Message<T, Envelope>>>(
        &mut self,
        envelope: &mut Envelope,
        stamp: &Stamp<T>,
        pushers: &mut [P],
    ) {
        let pusher = &mut pushers[envelope.to];
        Message::push_at(envelope, stamp.clone(), pusher);
    }

    fn flush<T: Clone, P: Push<Message<T, Envelope>>>(&mut self, _: &Stamp<T>, _: &mut [P]) {}
}
