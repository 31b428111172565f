! Notified access for mpi_f08: the calls of <farside/notify.h>, each with an optional ierror.
! Compile this file with the program, and link with `pkg-config --libs farside`.
! A buffer must be contiguous; one that isn't raises MPI_ERR_BUFFER.
module farside_notify
    use, intrinsic :: iso_c_binding, only: c_char, c_int, c_loc, c_null_char, word => c_intptr_t
    use mpi_f08
    implicit none
    private
    public :: MPIX_Put_notify, MPIX_Get_notify, MPIX_Accumulate_notify, MPIX_Get_accumulate_notify, &
        MPIX_Rput_notify, MPIX_Rget_notify, MPIX_Raccumulate_notify, MPIX_Rget_accumulate_notify, &
        MPIX_Win_set_num_notify, MPIX_Win_get_num_notify, MPIX_Win_get_notify_value, &
        MPIX_Win_reset_notify_value, MPIX_Win_wait_notify, MPIX_Win_timedwait_notify

    enum, bind(c)
        enumerator :: win_f2c, type_f2c, op_f2c, info_f2c, request_c2f
    end enum
    ! Stands for the address of a buffer that isn't contiguous.
    integer(word), parameter :: scattered = -huge(0_word)

    interface
        integer(c_int) function farside_notify_invoke(name, words) bind(c)
            import :: c_char, c_int, word
            character(kind=c_char), intent(in) :: name(*)
            integer(word), intent(in) :: words(*)
        end function

        integer(word) function farside_notify_convert(conversion, handle) bind(c)
            import :: c_int, word
            integer(c_int), value :: conversion
            integer(word), value :: handle
        end function
    end interface

contains

    subroutine MPIX_Put_notify(origin_addr, origin_count, origin_datatype, &
            target_rank, target_disp, target_count, target_datatype, index, win, ierror)
        type(*), dimension(..), intent(in), asynchronous, target :: origin_addr
        integer, intent(in) :: origin_count, target_rank, target_count, index
        type(MPI_Datatype), intent(in) :: origin_datatype, target_datatype
        integer(MPI_ADDRESS_KIND), intent(in) :: target_disp
        type(MPI_Win), intent(in) :: win
        integer, optional, intent(out) :: ierror
        call operate('MPIX_Put_notify', [buffer(origin_addr, origin_count, origin_datatype), &
            place(target_rank, target_disp, target_count, target_datatype)], &
            index, win, ierror)
    end subroutine

    subroutine MPIX_Rput_notify(origin_addr, origin_count, origin_datatype, &
            target_rank, target_disp, target_count, target_datatype, index, win, request, ierror)
        type(*), dimension(..), intent(in), asynchronous, target :: origin_addr
        integer, intent(in) :: origin_count, target_rank, target_count, index
        type(MPI_Datatype), intent(in) :: origin_datatype, target_datatype
        integer(MPI_ADDRESS_KIND), intent(in) :: target_disp
        type(MPI_Win), intent(in) :: win
        type(MPI_Request), intent(out) :: request
        integer, optional, intent(out) :: ierror
        call operate('MPIX_Rput_notify', [buffer(origin_addr, origin_count, origin_datatype), &
            place(target_rank, target_disp, target_count, target_datatype)], &
            index, win, ierror, request)
    end subroutine

    subroutine MPIX_Get_notify(origin_addr, origin_count, origin_datatype, &
            target_rank, target_disp, target_count, target_datatype, index, win, ierror)
        type(*), dimension(..), asynchronous, target :: origin_addr
        integer, intent(in) :: origin_count, target_rank, target_count, index
        type(MPI_Datatype), intent(in) :: origin_datatype, target_datatype
        integer(MPI_ADDRESS_KIND), intent(in) :: target_disp
        type(MPI_Win), intent(in) :: win
        integer, optional, intent(out) :: ierror
        call operate('MPIX_Get_notify', [buffer(origin_addr, origin_count, origin_datatype), &
            place(target_rank, target_disp, target_count, target_datatype)], &
            index, win, ierror)
    end subroutine

    subroutine MPIX_Rget_notify(origin_addr, origin_count, origin_datatype, &
            target_rank, target_disp, target_count, target_datatype, index, win, request, ierror)
        type(*), dimension(..), asynchronous, target :: origin_addr
        integer, intent(in) :: origin_count, target_rank, target_count, index
        type(MPI_Datatype), intent(in) :: origin_datatype, target_datatype
        integer(MPI_ADDRESS_KIND), intent(in) :: target_disp
        type(MPI_Win), intent(in) :: win
        type(MPI_Request), intent(out) :: request
        integer, optional, intent(out) :: ierror
        call operate('MPIX_Rget_notify', [buffer(origin_addr, origin_count, origin_datatype), &
            place(target_rank, target_disp, target_count, target_datatype)], &
            index, win, ierror, request)
    end subroutine

    subroutine MPIX_Accumulate_notify(origin_addr, origin_count, origin_datatype, &
            target_rank, target_disp, target_count, target_datatype, op, index, win, ierror)
        type(*), dimension(..), intent(in), asynchronous, target :: origin_addr
        integer, intent(in) :: origin_count, target_rank, target_count, index
        type(MPI_Datatype), intent(in) :: origin_datatype, target_datatype
        integer(MPI_ADDRESS_KIND), intent(in) :: target_disp
        type(MPI_Op), intent(in) :: op
        type(MPI_Win), intent(in) :: win
        integer, optional, intent(out) :: ierror
        call operate('MPIX_Accumulate_notify', [buffer(origin_addr, origin_count, origin_datatype), &
            place(target_rank, target_disp, target_count, target_datatype), convert(op_f2c, op%MPI_VAL)], &
            index, win, ierror)
    end subroutine

    subroutine MPIX_Raccumulate_notify(origin_addr, origin_count, origin_datatype, &
            target_rank, target_disp, target_count, target_datatype, op, index, win, request, ierror)
        type(*), dimension(..), intent(in), asynchronous, target :: origin_addr
        integer, intent(in) :: origin_count, target_rank, target_count, index
        type(MPI_Datatype), intent(in) :: origin_datatype, target_datatype
        integer(MPI_ADDRESS_KIND), intent(in) :: target_disp
        type(MPI_Op), intent(in) :: op
        type(MPI_Win), intent(in) :: win
        type(MPI_Request), intent(out) :: request
        integer, optional, intent(out) :: ierror
        call operate('MPIX_Raccumulate_notify', [buffer(origin_addr, origin_count, origin_datatype), &
            place(target_rank, target_disp, target_count, target_datatype), convert(op_f2c, op%MPI_VAL)], &
            index, win, ierror, request)
    end subroutine

    subroutine MPIX_Get_accumulate_notify(origin_addr, origin_count, origin_datatype, &
            result_addr, result_count, result_datatype, &
            target_rank, target_disp, target_count, target_datatype, op, index, win, ierror)
        type(*), dimension(..), intent(in), asynchronous, target :: origin_addr
        type(*), dimension(..), asynchronous, target :: result_addr
        integer, intent(in) :: origin_count, result_count, target_rank, target_count, index
        type(MPI_Datatype), intent(in) :: origin_datatype, result_datatype, target_datatype
        integer(MPI_ADDRESS_KIND), intent(in) :: target_disp
        type(MPI_Op), intent(in) :: op
        type(MPI_Win), intent(in) :: win
        integer, optional, intent(out) :: ierror
        call operate('MPIX_Get_accumulate_notify', [buffer(origin_addr, origin_count, origin_datatype), &
            buffer(result_addr, result_count, result_datatype), &
            place(target_rank, target_disp, target_count, target_datatype), convert(op_f2c, op%MPI_VAL)], &
            index, win, ierror)
    end subroutine

    subroutine MPIX_Rget_accumulate_notify(origin_addr, origin_count, origin_datatype, &
            result_addr, result_count, result_datatype, &
            target_rank, target_disp, target_count, target_datatype, op, index, win, request, ierror)
        type(*), dimension(..), intent(in), asynchronous, target :: origin_addr
        type(*), dimension(..), asynchronous, target :: result_addr
        integer, intent(in) :: origin_count, result_count, target_rank, target_count, index
        type(MPI_Datatype), intent(in) :: origin_datatype, result_datatype, target_datatype
        integer(MPI_ADDRESS_KIND), intent(in) :: target_disp
        type(MPI_Op), intent(in) :: op
        type(MPI_Win), intent(in) :: win
        type(MPI_Request), intent(out) :: request
        integer, optional, intent(out) :: ierror
        call operate('MPIX_Rget_accumulate_notify', [buffer(origin_addr, origin_count, origin_datatype), &
            buffer(result_addr, result_count, result_datatype), &
            place(target_rank, target_disp, target_count, target_datatype), convert(op_f2c, op%MPI_VAL)], &
            index, win, ierror, request)
    end subroutine

    subroutine MPIX_Win_set_num_notify(win, info, count, ierror)
        type(MPI_Win), intent(in) :: win
        type(MPI_Info), intent(in) :: info
        integer, intent(in) :: count
        integer, optional, intent(out) :: ierror
        call on_window('MPIX_Win_set_num_notify', win, &
            [convert(info_f2c, info%MPI_VAL), int(count, word)], ierror)
    end subroutine

    subroutine MPIX_Win_get_num_notify(win, rank, count, ierror)
        type(MPI_Win), intent(in) :: win
        integer, intent(in) :: rank
        integer, intent(out) :: count
        integer, optional, intent(out) :: ierror
        integer(c_int), target, volatile :: answer
        answer = 0
        call on_window('MPIX_Win_get_num_notify', win, &
            [int(rank, word), address(answer)], ierror)
        count = answer
    end subroutine

    subroutine MPIX_Win_get_notify_value(win, index, value, ierror)
        type(MPI_Win), intent(in) :: win
        integer, intent(in) :: index
        integer(MPI_COUNT_KIND), target, volatile :: value
        integer, optional, intent(out) :: ierror
        call on_window('MPIX_Win_get_notify_value', win, &
            [int(index, word), address(value)], ierror)
    end subroutine

    subroutine MPIX_Win_reset_notify_value(win, index, value, ierror)
        type(MPI_Win), intent(in) :: win
        integer, intent(in) :: index
        integer(MPI_COUNT_KIND), target, volatile :: value
        integer, optional, intent(out) :: ierror
        call on_window('MPIX_Win_reset_notify_value', win, &
            [int(index, word), address(value)], ierror)
    end subroutine

    subroutine MPIX_Win_wait_notify(win, index, threshold, ierror)
        type(MPI_Win), intent(in) :: win
        integer, intent(in) :: index
        integer(MPI_COUNT_KIND), intent(in) :: threshold
        integer, optional, intent(out) :: ierror
        call on_window('MPIX_Win_wait_notify', win, &
            [int(index, word), int(threshold, word)], ierror)
    end subroutine

    subroutine MPIX_Win_timedwait_notify(win, index, threshold, milliseconds, flag, ierror)
        type(MPI_Win), intent(in) :: win
        integer, intent(in) :: index, milliseconds
        integer(MPI_COUNT_KIND), intent(in) :: threshold
        logical, intent(out) :: flag
        integer, optional, intent(out) :: ierror
        integer(c_int), target, volatile :: answer
        answer = 0
        call on_window('MPIX_Win_timedwait_notify', win, &
            [int(index, word), int(threshold, word), int(milliseconds, word), address(answer)], ierror)
        flag = answer /= 0
    end subroutine

    subroutine operate(name, words, index, win, ierror, request)
        character(*), intent(in) :: name
        integer(word), intent(in) :: words(:)
        integer, intent(in) :: index
        type(MPI_Win), intent(in) :: win
        integer, optional, intent(out) :: ierror
        type(MPI_Request), optional, intent(out) :: request
        integer(word), target, volatile :: handle
        integer :: code
        handle = 0
        if (any(words == scattered)) then
            code = MPI_ERR_BUFFER
            call MPI_Win_call_errhandler(win, code)
        else
            code = farside_notify_invoke(name//c_null_char, &
                [words, int(index, word), convert(win_f2c, win%MPI_VAL), address(handle)])
        end if
        if (present(ierror)) ierror = code
        if (.not. present(request)) return
        request = MPI_REQUEST_NULL
        if (code == MPI_SUCCESS) request%MPI_VAL = int(farside_notify_convert(request_c2f, handle))
    end subroutine

    subroutine on_window(name, win, words, ierror)
        character(*), intent(in) :: name
        type(MPI_Win), intent(in) :: win
        integer(word), intent(in) :: words(:)
        integer, optional, intent(out) :: ierror
        integer :: code
        code = farside_notify_invoke(name//c_null_char, [convert(win_f2c, win%MPI_VAL), words])
        if (present(ierror)) ierror = code
    end subroutine

    function buffer(data, count, datatype)
        type(*), dimension(..), asynchronous, target :: data
        integer, intent(in) :: count
        type(MPI_Datatype), intent(in) :: datatype
        integer(word) :: buffer(3)
        buffer = [address(data), int(count, word), convert(type_f2c, datatype%MPI_VAL)]
    end function

    function place(rank, displacement, count, datatype)
        integer, intent(in) :: rank, count
        integer(MPI_ADDRESS_KIND), intent(in) :: displacement
        type(MPI_Datatype), intent(in) :: datatype
        integer(word) :: place(4)
        place = [int(rank, word), int(displacement, word), int(count, word), convert(type_f2c, datatype%MPI_VAL)]
    end function

    integer(word) function address(data)
        type(*), dimension(..), asynchronous, target :: data
        address = scattered
        if (is_contiguous(data)) address = transfer(c_loc(data), address)
    end function

    integer(word) function convert(conversion, handle)
        integer(c_int), intent(in) :: conversion
        integer, intent(in) :: handle
        convert = farside_notify_convert(conversion, int(handle, word))
    end function
end module
