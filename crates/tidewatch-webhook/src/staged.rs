//! The staged form of a record: a version byte, the key (only in version 2), and the body. The key and the body each
//! follow their length, a little-endian `u32`.

use tidewatch::Result;

const WITHOUT_KEY: u8 = 1;
const WITH_KEY: u8 = 2;

#[derive(Clone, Copy)]
pub(crate) struct StagedRecord<'a> {
    /// The record's byte offset in the sink's output, which is part of its `webhook-id`.
    pub(crate) position: u64,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) body: &'a [u8],
    /// The record's whole staged form, which is kept if the receiver refuses it.
    pub(crate) staged: &'a [u8],
}

pub(crate) fn append(key: Option<&str>, body: &[u8], staged: &mut Vec<u8>) -> Result<()> {
    staged.push(if key.is_some() { WITH_KEY } else { WITHOUT_KEY });
    for part in key.map(str::as_bytes).into_iter().chain([body]) {
        let length = u32::try_from(part.len()).map_err(|_| "a webhook's body must be shorter than 4 GB")?;
        staged.extend(length.to_le_bytes());
        staged.extend(part);
    }
    Ok(())
}

/// Splits staged bytes into records. `position` is the offset of the first.
pub(crate) fn split(mut position: u64, mut staged: &[u8]) -> Result<Vec<StagedRecord<'_>>> {
    let mut records = Vec::new();
    while !staged.is_empty() {
        let record = first(position, staged)
            .ok_or("the checkpoint holds output that another kind of sink, or a later version, staged")?;
        (position, staged) = (position + record.staged.len() as u64, &staged[record.staged.len()..]);
        records.push(record);
    }
    Ok(records)
}

fn first(position: u64, staged: &[u8]) -> Option<StagedRecord<'_>> {
    let (key, rest) = match staged.split_first()? {
        (&WITHOUT_KEY, rest) => (None, rest),
        (&WITH_KEY, rest) => split_part(rest).map(|(key, rest)| (Some(key), rest))?,
        _ => return None,
    };
    let (body, rest) = split_part(rest)?;
    Some(StagedRecord { position, key, body, staged: &staged[..staged.len() - rest.len()] })
}

fn split_part(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_forms_stay_as_they_are() {
        let mut staged = Vec::new();
        append(None, b"{}", &mut staged).unwrap();
        append(Some("k"), b"[]", &mut staged).unwrap();
        assert_eq!(staged, b"\x01\x02\0\0\0{}\x02\x01\0\0\0k\x02\0\0\0[]");
        let records =
            Vec::from_iter(split(10, &staged).unwrap().iter().map(|it| (it.position, it.key, it.body)));
        assert_eq!(records, [(10, None, &b"{}"[..]), (17, Some(&b"k"[..]), b"[]")]);
        assert!((1..staged.len()).all(|length| split(0, &staged[..length]).is_ok() == (length == 7)));
        assert!(split(0, b"\x03\x02\0\0\0{}").is_err());
    }
}
