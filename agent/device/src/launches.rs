//! A launch as a command, laid out by hand: with up to six words of arguments it fits the mailbox.
//!
//! The first word has a mark, the queue and the kernel. Unless the launch is of one thread, two
//! words with its shape follow. The rest is the arguments.

use offhost_core::{Dispatch, QueueId};

/// No other command starts with either byte.
const ONE_THREAD: u8 = 0xFE;
const SHAPED: u8 = 0xFF;

/// What goes before the arguments, and how many of its words count. The core's bounds on queues,
/// grids and blocks let each fit its field.
#[inline]
pub fn encode(queue: QueueId, dispatch: &Dispatch<'_>) -> ([u64; 3], usize) {
    let &Dispatch { kernel, grid, block, shared_bytes, .. } = dispatch;
    let ([x, y, z], [a, b, c]) = (grid.map(u64::from), block.map(u64::from));
    let shape = [x | y << 32 | z << 48, u64::from(shared_bytes) | a << 32 | b << 43 | c << 54];
    let is_one_thread = shape == [1 | 1 << 32 | 1 << 48, 1 << 32 | 1 << 43 | 1 << 54];
    let (mark, words) = if is_one_thread { (ONE_THREAD, 1) } else { (SHAPED, 3) };
    ([u64::from(mark) | u64::from(queue) << 8 | u64::from(kernel) << 32, shape[0], shape[1]], words)
}

/// Gives nothing for any other command.
#[inline]
pub fn decode(command: &[u8]) -> Option<(QueueId, Dispatch<'_>)> {
    let word = |index: usize| Some(u64::from_le_bytes(*command.as_chunks().0.get(index)?));
    let bits = |word: u64, from: u32, count: u32| (word >> from & ((1 << count) - 1)) as u32;
    let head = word(0)?;
    let (kernel, arguments) = (bits(head, 32, 32), &command[8..]);
    let mut dispatch = Dispatch { kernel, grid: [1; 3], block: [1; 3], shared_bytes: 0, arguments };
    match head as u8 {
        ONE_THREAD => {}
        SHAPED => {
            let (grid, block) = (word(1)?, word(2)?);
            dispatch.grid = [bits(grid, 0, 32), bits(grid, 32, 16), bits(grid, 48, 16)];
            dispatch.block = [bits(block, 32, 11), bits(block, 43, 11), bits(block, 54, 10)];
            (dispatch.shared_bytes, dispatch.arguments) = (block as u32, &command[24..]);
        }
        _ => return None,
    }
    Some((bits(head, 8, 24), dispatch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_and_the_greatest_launch_survive() {
        let least =
            Dispatch { kernel: 0, grid: [1; 3], block: [1; 3], shared_bytes: 0, arguments: &[] };
        let greatest = Dispatch {
            kernel: u32::MAX,
            grid: [i32::MAX as u32, 65_535, 65_534],
            block: [1024, 1023, 64],
            shared_bytes: u32::MAX,
            arguments: &[1, 2, 3],
        };
        for dispatch in [least, Dispatch { shared_bytes: 1, ..least }, greatest] {
            let (head, words) = encode(256, &dispatch);
            let command = [bytemuck::cast_slice(&head[..words]), dispatch.arguments].concat();
            assert_eq!(decode(&command), Some((256, dispatch)));
        }
    }
}
