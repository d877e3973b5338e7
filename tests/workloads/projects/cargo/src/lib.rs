#[test]
fn writes_a_number() {
    assert_eq!(itoa::Buffer::new().format(6 * 7), "42");
}
