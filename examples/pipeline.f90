! A pipeline with notified access from Fortran: each rank adds its number to a running total, and
! passes that on.
!
!     mpifort $(pkg-config --variable=fortran_module farside) pipeline.f90 $(pkg-config --libs farside)
!     farside mpirun -np 4 ./a.out
program pipeline
    use mpi_f08
    use farside_notify
    implicit none
    integer, parameter :: steps = 50, patience_ms = 60000
    integer(MPI_ADDRESS_KIND), parameter :: unit = storage_size(0) / 8
    integer, asynchronous :: inbox(steps), totals(steps)
    integer :: rank, ranks, step
    logical :: arrived
    type(MPI_Win) :: win

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    inbox = [(step, step = 1, steps)]
    call MPI_Win_create(inbox, steps * unit, int(unit), MPI_INFO_NULL, MPI_COMM_WORLD, win)
    call MPIX_Win_set_num_notify(win, MPI_INFO_NULL, steps)

    call MPI_Win_lock_all(0, win)
    do step = 1, steps
        if (rank > 0) then
            call MPIX_Win_timedwait_notify(win, step - 1, 1_MPI_COUNT_KIND, patience_ms, arrived)
            if (.not. arrived) error stop 'nothing came from the rank before'
            call MPI_F_sync_reg(inbox)
        end if
        totals(step) = inbox(step) + rank
        if (rank < ranks - 1) call MPIX_Put_notify(totals(step), 1, MPI_INTEGER, rank + 1, &
            int(step - 1, MPI_ADDRESS_KIND), 1, MPI_INTEGER, step - 1, win)
    end do
    call MPI_Win_unlock_all(win)

    if (any(totals /= [(step + rank * (rank + 1) / 2, step = 1, steps)])) error stop 'wrong totals'
    if (rank == ranks - 1) print '(a, i0, a)', 'pipeline of ', ranks, ' ranks: correct'
    call MPI_Win_free(win)
    call MPI_Finalize()
end program
