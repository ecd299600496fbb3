//! A record as checkpoints store it: a version byte, the body's length as four bytes in little-endian order, and the body.

use tidewatch::Result;

const VERSION: u8 = 1;

pub(crate) fn append(body: &[u8], staged: &mut Vec<u8>) -> Result<()> {
    let length = u32::try_from(body.len()).map_err(|_| "a webhook's body must be shorter than 4 GB")?;
    staged.push(VERSION);
    staged.extend(length.to_le_bytes());
    staged.extend(body);
    Ok(())
}

/// The first record's body, and the records after it.
pub(crate) fn split_first(staged: &[u8]) -> Result<(&[u8], &[u8])> {
    let split = || {
        let (length, rest) = staged.strip_prefix(&[VERSION])?.split_first_chunk()?;
        rest.split_at_checked(u32::from_le_bytes(*length) as usize)
    };
    Ok(split().ok_or("the checkpoint holds output that another kind of sink, or a later version, staged")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_stays_as_it_is() {
        let mut staged = Vec::new();
        append(b"{}", &mut staged).unwrap();
        assert_eq!(staged, b"\x01\x02\0\0\0{}");
        assert_eq!(split_first(&staged).unwrap(), (&b"{}"[..], &b""[..]));
        assert!((0..staged.len()).all(|length| split_first(&staged[..length]).is_err()));
        assert!(split_first(b"\x02\x02\0\0\0{}").is_err());
    }
}
