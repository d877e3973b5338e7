public class AnswerTest {
    @org.junit.Test
    public void multiplies() {
        org.junit.Assert.assertEquals(42, 6 * 7);
    }
}
