! A halo exchange with mpi_f08. The ranks form a ring of blocks, and a pattern drifts along it by
! one row a step. A row of a Fortran array is strided, so both sides use a derived datatype.
!
!     mpifort halo.f90 -o halo && farside mpirun -np 4 ./halo
program halo
   use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
   use mpi_f08
   implicit none

   integer, parameter :: rows = 16, columns = 64, steps = 50
   integer, pointer, contiguous, asynchronous :: block(:, :)  ! row 1 is the halo
   type(c_ptr) :: memory
   type(MPI_Win) :: win
   type(MPI_Datatype) :: one_row
   integer :: rank, ranks, step, unit, wrong

   call MPI_Init()
   call MPI_Comm_rank(MPI_COMM_WORLD, rank)
   call MPI_Comm_size(MPI_COMM_WORLD, ranks)
   call MPI_Type_size(MPI_INTEGER, unit)
   call MPI_Type_vector(columns, 1, rows + 1, MPI_INTEGER, one_row)
   call MPI_Type_commit(one_row)
   call MPI_Win_allocate(int(unit*(rows + 1)*columns, MPI_ADDRESS_KIND), unit, MPI_INFO_NULL, &
                         MPI_COMM_WORLD, memory, win)
   call c_f_pointer(memory, block, [rows + 1, columns])

   block(2:, :) = pattern(0)
   do step = 1, steps
      call MPI_Win_fence(MPI_MODE_NOPRECEDE, win)
      call MPI_Put(block(rows + 1, 1), 1, one_row, modulo(rank + 1, ranks), 0_MPI_ADDRESS_KIND, &
                   1, one_row, win)
      call MPI_Win_fence(MPI_MODE_NOSUCCEED, win)
      call MPI_F_sync_reg(block)
      block(2:, :) = block(:rows, :)
   end do

   wrong = count(block(2:, :) /= pattern(steps))
   call MPI_Allreduce(MPI_IN_PLACE, wrong, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
   if (rank == 0) print '(i0, " steps on ", i0, " ranks: ", a)', steps, ranks, &
      trim(merge("correct", "WRONG  ", wrong == 0))
   call MPI_Win_free(win)
   call MPI_Type_free(one_row)
   call MPI_Finalize()
   if (wrong /= 0) error stop

contains

   ! This rank's rows after that many steps.
   function pattern(drift)
      integer, intent(in) :: drift
      integer :: pattern(rows, columns), row, column

      do concurrent(row=1:rows, column=1:columns)
         pattern(row, column) = modulo(rank*rows + row - drift, ranks*rows)*columns + column
      end do
   end function pattern

end program halo
