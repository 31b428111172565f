! A put, a request and the predefined attributes, in whichever binding the macro names.
program attributes
#if defined(USE_MPI_F08)
  use mpi_f08
  implicit none
  type(MPI_Win) :: win
  type(MPI_Request) :: request
#elif defined(USE_MPI)
  use mpi
  implicit none
  integer :: win, request
#else
  implicit none
  include 'mpif.h'
  integer :: win, request
#endif
  integer, volatile :: cells(4), sent
  integer :: rank, error
  integer(MPI_ADDRESS_KIND) :: bytes = 16, place = 2, value, address
  logical :: found

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  cells = 0
  sent = 40 + rank
  call MPI_Win_create(cells, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, error)
  call MPI_Win_lock_all(0, win, error)
  call MPI_Rput(sent, 1, MPI_INTEGER, 1 - rank, place, 1, MPI_INTEGER, win, request, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_Win_unlock_all(win, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  if (cells(3) /= 41 - rank) error stop 'the put'

  call MPI_Get_address(cells, address, error)
  call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, error)
  if (.not. found .or. value /= address) error stop 'the base'
  call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, error)
  if (.not. found .or. value /= 16) error stop 'the size'
  call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, value, found, error)
  if (.not. found .or. value /= 4) error stop 'the displacement unit'
  call MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, value, found, error)
  if (.not. found .or. value /= MPI_WIN_FLAVOR_CREATE) error stop 'the flavor'
  call MPI_Win_free(win, error)
  call MPI_Finalize(error)
  if (rank == 0) print '(a)', 'ok'
end program
