export const timesSeven = (number) => 7 * number;
