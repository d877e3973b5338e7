module example.com/answer

go 1.19

require github.com/google/uuid v1.6.0
