! Every call of the Fortran module, by each rank on the next. Ends with an error that names its line.
program notify
    use mpi_f08
    use farside_notify
    implicit none
    integer(MPI_ADDRESS_KIND), parameter :: at(4) = [0, 1, 2, 3]
    integer, asynchronous :: cells(4) = [0, 0, 10, 20], got(4) = 0, seven = 7
    integer :: rank, ranks, next, count, code
    integer(MPI_COUNT_KIND) :: value
    logical :: flag
    type(MPI_Win) :: win
    type(MPI_Request) :: requests(4)

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    next = mod(rank + 1, ranks)
    call MPI_Win_create(cells, 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN)
    call MPIX_Win_set_num_notify(win, MPI_INFO_NULL, 2)
    call MPIX_Win_get_num_notify(win, next, count)
    if (count /= 2) error stop 1

    call MPI_Win_lock_all(0, win)
    call MPIX_Put_notify(seven, 1, MPI_INTEGER, next, at(1), 1, MPI_INTEGER, 0, win)
    call MPIX_Get_notify(got(1), 1, MPI_INTEGER, next, at(3), 1, MPI_INTEGER, 0, win)
    call MPIX_Accumulate_notify(seven, 1, MPI_INTEGER, next, at(4), 1, MPI_INTEGER, MPI_SUM, 0, win)
    call MPIX_Get_accumulate_notify(seven, 1, MPI_INTEGER, got(2), 1, MPI_INTEGER, next, at(4), 1, &
        MPI_INTEGER, MPI_PROD, 0, win)
    call MPIX_Rput_notify(seven, 1, MPI_INTEGER, next, at(2), 1, MPI_INTEGER, 0, win, requests(1))
    call MPIX_Rget_notify(got(3), 1, MPI_INTEGER, next, at(3), 1, MPI_INTEGER, 0, win, requests(2))
    call MPIX_Raccumulate_notify(seven, 1, MPI_INTEGER, next, at(4), 1, MPI_INTEGER, MPI_SUM, 0, win, requests(3))
    call MPIX_Rget_accumulate_notify(seven, 1, MPI_INTEGER, got(4), 1, MPI_INTEGER, next, at(4), 1, &
        MPI_INTEGER, MPI_SUM, 0, win, requests(4))
    call MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)
    call MPI_Win_flush_all(win)
    call MPIX_Win_wait_notify(win, 0, 8_MPI_COUNT_KIND)
    if (any(got /= [10, 27, 10, 196]) .or. any(cells /= [7, 7, 10, 203])) error stop 2

    call MPIX_Win_timedwait_notify(win, 0, 9_MPI_COUNT_KIND, 20, flag)
    if (flag) error stop 3
    call MPIX_Win_reset_notify_value(win, 0, value)
    if (value /= 8) error stop 4
    call MPIX_Win_get_notify_value(win, 0, value)
    if (value /= 0) error stop 5
    call MPIX_Put_notify(got(1:4:2), 2, MPI_INTEGER, next, at(1), 2, MPI_INTEGER, 0, win, code)
    if (code /= MPI_ERR_BUFFER) error stop 6
    if (rank == 0) call MPI_Put(seven, 1, MPI_INTEGER, next, at(4) + 1, 1, MPI_INTEGER, win, code) ! @beyond
    call MPI_Win_unlock_all(win)
    call MPI_Win_free(win)
    call MPI_Finalize()
end program
