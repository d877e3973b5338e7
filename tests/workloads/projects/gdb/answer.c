static int times_seven(int number) {
    return 7 * number;
}

int main(void) {
    return times_seven(6) != 42;
}
