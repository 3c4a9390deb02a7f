//! What another thread sees.

use crate::rig::*;

#[test]
fn a_reader_sees_only_whole_mappings_while_they_come_and_go() {
    let mut rig = Rig::new();
    let (a, window) = (rig.ints("a", 0..100), rig.context.window());
    let reader = std::thread::spawn(move || {
        let mut seen = 0;
        while seen < 10_000 {
            window.for_each_mapping(|entry| {
                seen += 1;
                assert_eq!(entry.range.length(), entry.range.begin - a.begin() + 4);
            });
        }
    });
    for first in (0..50).cycle().take_while(|_| !reader.is_finished()) {
        let item = [alloc(a.section(first, first + 1))];
        rig.enter(&item).and_then(|()| rig.exit(&item)).unwrap();
        rig.log = Log::default();
    }
    reader.join().unwrap();
}
